//! A run's predicted times in the Trace Event Format, which Perfetto reads.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::version::FORMAT;
use crate::tool::run::{Span, Timeline, Track};

fn name_of(track: Track) -> String {
    match track {
        Track::Host => "host, waiting".to_owned(),
        Track::Nvtx(0) => "NVTX".to_owned(),
        Track::Nvtx(thread) => format!("NVTX, thread {thread}"),
        Track::Stream(0) => "default stream".to_owned(),
        Track::Stream(number) => format!("stream {number}"),
    }
}

/// Each program is a process that starts at 0, and each of its tracks a thread.
fn events_of(pid: usize, timeline: &Timeline, card: &str) -> Vec<Value> {
    let tracks = Vec::from_iter(BTreeSet::from_iter(timeline.spans.iter().map(|span| span.track)));
    let title = format!("{}, predicted for the {card}", timeline.program);
    let process =
        json!({ "ph": "M", "name": "process_name", "pid": pid, "args": { "name": title } });
    let threads = tracks.iter().zip(1..).map(|(&track, tid): (_, usize)| {
        json!({ "ph": "M", "name": "thread_name", "pid": pid, "tid": tid, "args": { "name": name_of(track) } })
    });
    let span = |Span { track, name, line, during }: &Span| {
        let category = match track {
            Track::Host => "host",
            Track::Nvtx(_) => "nvtx",
            Track::Stream(_) => "gpu",
        };
        json!({
            "ph": "X",
            "name": name,
            "cat": category,
            "pid": pid,
            "tid": 1 + tracks.partition_point(|own| own < track),
            "ts": during.start as f64 / 1e3,
            "dur": (during.end - during.start) as f64 / 1e3,
            "args": { "line": line.as_ref().map(ToString::to_string) },
        })
    };
    [process].into_iter().chain(threads).chain(timeline.spans.iter().map(span)).collect()
}

pub fn timeline_json(timelines: &[Timeline], card: &str) -> String {
    let events =
        timelines.iter().zip(1..).flat_map(|(timeline, pid)| events_of(pid, timeline, card));
    let events: Vec<_> = events.map(|event| event.to_string()).collect();
    format!("{{\"traceEvents\": [\n{}\n], \"format\": {FORMAT}}}\n", events.join(",\n"))
}
