//! Stream capture, and what the programming guide forbids while it lasts.

use std::collections::BTreeMap;

use super::codes::{Code, Failure, Served, refusal};
use super::lines::at;
use super::session::Session;
use super::streams::{Clock, LEGACY, SYNCHRONOUS};
use crate::sim::Line;

/// The operations whose first argument is a stream.
const IN_STREAM: [&str; 15] = [
    "launch",
    "copy",
    "fill",
    "gemm",
    "vector routine",
    "write random",
    "launch graph",
    "hint",
    "free",
    "allocate in stream",
    "add host function",
    "record event",
    "wait for event",
    "synchronize stream",
    "query stream",
];
const AFTER_CAPTURE: &str = "nothing runs during a capture, so do this before \
    cudaStreamBeginCapture, or after the graph has been launched";

struct Capture {
    origin: u64,
    line: Option<Line>,
    /// Whether its mode is `cudaStreamCaptureModeGlobal`, which forbids allocation in any thread.
    is_strict: bool,
    is_invalid: bool,
}

/// A place in a capture: its graph, and the nodes that later work waits for.
#[derive(Clone)]
struct Place {
    graph: u64,
    after: Vec<u64>,
}

#[derive(Default)]
pub struct Captures {
    /// By graph.
    all: BTreeMap<u64, Capture>,
    streams: BTreeMap<u64, Place>,
    events: BTreeMap<u64, Place>,
}

impl Captures {
    /// A `cudaStreamCaptureStatus`.
    pub fn status(&self, stream: u64) -> u32 {
        self.streams
            .get(&stream)
            .map_or(0, |place| 1 + u32::from(self.all[&place.graph].is_invalid))
    }
}

impl Session<'_, '_> {
    pub fn begin_capture(&mut self, stream: u64, is_strict: bool) -> Served {
        self.streams.clock_of(&mut self.caller, stream)?;
        let (code, problem, help) = if stream == LEGACY {
            (
                Code::StreamCaptureUnsupported,
                "the default stream",
                "capture a stream from cudaStreamCreate",
            )
        } else if self.captures.streams.contains_key(&stream) {
            (
                Code::IllegalState,
                "a stream that is being captured already",
                "call cudaStreamEndCapture first",
            )
        } else {
            let (graph, line) = (self.graphs.create(&mut self.streams), self.caller.line());
            self.captures
                .all
                .insert(graph, Capture { origin: stream, line, is_strict, is_invalid: false });
            self.captures.streams.insert(stream, Place { graph, after: Vec::new() });
            return Ok(());
        };
        Err(self.caller.reject(code, format!("cudaStreamBeginCapture is given {problem}"), help))
    }

    pub fn end_capture(&mut self, stream: u64, result: u64) -> Served {
        self.put(result, 0_u64)?;
        let help = "pass the stream that cudaStreamBeginCapture was given";
        let Some(Place { graph, after }) = self.captures.streams.get(&stream).cloned() else {
            let message = "cudaStreamEndCapture is given a stream that is not being captured";
            return Err(self.caller.reject(Code::IllegalState, message.to_owned(), help));
        };
        if self.captures.all[&graph].origin != stream {
            return Err(self.invalidate(
                graph,
                Code::StreamCaptureUnmatched,
                "is given another stream",
                help,
            ));
        }
        let failure = if self.captures.all[&graph].is_invalid {
            Some(Failure::Returns(Code::StreamCaptureInvalidated))
        } else {
            let help = "record an event after the other stream's last work, and make the first stream wait for it";
            let problem = "finds work in another stream that was never joined to this one";
            (!self.graphs.ends_with(graph, &after))
                .then(|| self.invalidate(graph, Code::StreamCaptureUnjoined, problem, help))
        };
        let Captures { all, streams, events } = &mut self.captures;
        all.remove(&graph);
        [streams, events]
            .into_iter()
            .for_each(|places| places.retain(|_, place| place.graph != graph));
        failure.map_or_else(|| self.put(result, graph), Err)
    }

    /// If the stream is being captured, adds an empty node to its graph.
    pub fn capture_node(&mut self, stream: u64) -> Option<u64> {
        let place = self.captures.streams.get_mut(&stream)?;
        let node = self.graphs.add_node(&mut self.streams, place.graph, &place.after);
        place.after = vec![node];
        Some(node)
    }

    fn invalidate(&mut self, graph: u64, code: Code, problem: &str, help: &'static str) -> Failure {
        let capture = self.captures.all.get_mut(&graph).expect("it is being captured");
        // What follows the first mistake is its consequence.
        if std::mem::replace(&mut capture.is_invalid, true) {
            return Failure::Returns(code);
        }
        let who = match &self.caller.call().operation[..] {
            "launch" => "this launch".to_owned(),
            _ => self.caller.function(),
        };
        let place = at(&capture.line);
        let message =
            format!("{who} {problem}, so the capture that began{place} fails with {code}");
        self.caller.reject(code, message, help)
    }

    /// Checks the current call against the captures. Returns whether that is all that it needs.
    pub fn intercept_for_capture(&mut self) -> Served<bool> {
        let Some(&any) = self.captures.all.keys().next() else { return Ok(false) };
        let call = self.caller.call().clone();
        let (operation, arguments) = (&call.operation[..], &call.arguments[..]);
        let first = arguments.first().copied().unwrap_or(0);
        let stream = IN_STREAM.contains(&operation).then_some(first & !SYNCHRONOUS);
        let place = stream.and_then(|stream| self.captures.streams.get(&stream)).cloned();
        let strict =
            self.captures.all.iter().find(|(_, own)| own.is_strict).map(|(&graph, _)| graph);
        let blocking =
            self.captures.streams.iter().find(|&(&own, _)| self.streams.is_blocking(own));
        let blocking = blocking.map(|(_, place)| place.graph);
        let captured_event =
            arguments.iter().find_map(|event| self.captures.events.get(event)).cloned();
        let is_synchronous = first & SYNCHRONOUS != 0;

        let unsupported = Code::StreamCaptureUnsupported;
        let (graph, code, problem, help) = match (operation, place) {
            ("synchronize device" | "reset", _) => {
                (any, unsupported, "waits for the device", AFTER_CAPTURE)
            }
            ("allocate" | "allocate rows" | "allocate managed" | "allocate pinned", _)
            | ("free", None)
                if operation != "free" || is_synchronous && arguments.get(1) != Some(&0) =>
            {
                let Some(graph) = strict else { return Ok(false) };
                (graph, unsupported, "is not allowed during a capture", AFTER_CAPTURE)
            }
            ("synchronize event" | "query event" | "elapsed time", _)
                if let Some(event) = &captured_event =>
            {
                (event.graph, Code::CapturedEvent, "is given a captured event", AFTER_CAPTURE)
            }
            (_, None)
                if stream == Some(LEGACY)
                    && operation != "free"
                    && let Some(graph) = blocking =>
            {
                (
                    graph,
                    Code::StreamCaptureImplicit,
                    "uses the default stream, which waits for the captured one",
                    "give it the stream that is being captured. In a launch that comes fourth, as in <<<grid, block, 0, stream>>>",
                )
            }
            (_, Some(place)) if self.captures.all[&place.graph].is_invalid => {
                return Err(Failure::Returns(Code::StreamCaptureInvalidated));
            }
            (_, Some(place))
                if is_synchronous
                    || ["synchronize stream", "query stream"].contains(&operation) =>
            {
                (place.graph, unsupported, "waits for the captured stream", AFTER_CAPTURE)
            }
            ("allocate in stream" | "free" | "add host function", Some(_)) => {
                return Err(refusal(format!("{} in a graph", call.function)));
            }
            ("hint", Some(_)) => return Ok(true),
            ("record event", place) if let &[_, handle] = arguments => {
                self.captures.events.remove(&handle);
                let Some(place) = place else { return Ok(false) };
                let event = self.streams.event(&mut self.caller, handle)?;
                (event.recorded, event.clock) = (None, Clock::default());
                self.captures.events.insert(handle, place);
                return Ok(true);
            }
            ("wait for event", place) if let &[stream, handle] = arguments => {
                match (place, captured_event) {
                    (None, None) => return Ok(false),
                    (Some(_), None)
                        if self.streams.event(&mut self.caller, handle)?.recorded.is_none() =>
                    {
                        return Ok(true);
                    }
                    (Some(place), None) => (
                        place.graph,
                        Code::StreamCaptureIsolation,
                        "waits for an event that was recorded outside the capture",
                        "wait for it before the capture, or before the graph is launched",
                    ),
                    (Some(place), Some(event)) if place.graph != event.graph => (
                        place.graph,
                        Code::StreamCaptureMerge,
                        "waits for an event of another capture",
                        "capture both streams in one graph",
                    ),
                    (None, Some(event)) if stream == LEGACY => (
                        event.graph,
                        Code::StreamCaptureImplicit,
                        "would bring the default stream into the capture",
                        "use a stream from cudaStreamCreate",
                    ),
                    (_, Some(Place { graph, after })) => {
                        self.streams.clock_of(&mut self.caller, stream)?;
                        let own = self
                            .captures
                            .streams
                            .entry(stream)
                            .or_insert(Place { graph, after: Vec::new() });
                        own.after.extend(after);
                        own.after.sort_unstable();
                        own.after.dedup();
                        return Ok(true);
                    }
                }
            }
            _ => return Ok(false),
        };
        Err(self.invalidate(graph, code, problem, help))
    }
}
