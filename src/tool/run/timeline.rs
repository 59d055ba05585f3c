//! What each stream and the host do in predicted time, for `--timeline`.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::caller::Caller;
use super::channel::{Stop, corrupted};
use super::log::Log;
use super::streams::{Job, LEGACY};
use crate::sim::Line;

const MAX_SPANS: usize = 200_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    /// The calls in which the host waits.
    Host,
    /// The nested ranges of each thread, and the marks and the ranges that need not nest.
    Nvtx(usize),
    /// 0 is the legacy default stream, and the others are numbered in order of first use.
    Stream(usize),
}

pub struct Span {
    pub track: Track,
    pub name: String,
    pub line: Option<Line>,
    /// In nanoseconds.
    pub during: Range<u64>,
}

#[derive(Default)]
pub struct Timeline {
    /// The name of the program's file.
    pub program: String,
    pub spans: Vec<Span>,
    is_kept: bool,
    streams: FxHashMap<u64, usize>,
    threads: FxHashMap<u64, usize>,
    /// The ranges that have begun, by their thread or their own number.
    open: FxHashMap<u64, Vec<(String, u64)>>,
}

fn number_in(known: &mut FxHashMap<u64, usize>, key: u64) -> usize {
    let next = known.len() + 1;
    *known.entry(key).or_insert(next)
}

impl Timeline {
    pub fn new(is_kept: bool) -> Self {
        Self { is_kept, ..Self::default() }
    }

    fn has_room(&self) -> bool {
        self.is_kept && self.spans.len() < MAX_SPANS
    }

    pub fn add_work(&mut self, job: &Job, name: &str, during: Range<u64>) {
        if self.has_room() {
            let stream = job.work.stream;
            let number = if stream == LEGACY { 0 } else { number_in(&mut self.streams, stream) };
            let (name, line) = (name.to_owned(), job.issuer.line.clone());
            self.spans.push(Span { track: Track::Stream(number), name, line, during });
        }
    }

    pub fn add_wait(&mut self, caller: &Caller<'_, '_>, during: Range<u64>) {
        if self.has_room() && !during.is_empty() {
            let (name, line) = (caller.function(), caller.line());
            self.spans.push(Span { track: Track::Host, name, line, during });
        }
    }

    /// `kind` is an `Annotation` of `runtime/nvtx.cpp`.
    pub fn annotate(&mut self, kind: u64, range: u64, text: String, now: u64) -> Result<(), Stop> {
        const MARK: u64 = 0;
        const START: u64 = 1;
        const END: u64 = 2;
        const PUSH: u64 = 3;
        const POP: u64 = 4;
        let ended = match kind {
            _ if !self.has_room() => None,
            MARK => Some((text, now)),
            START | PUSH => {
                self.open.entry(range).or_default().push((text, now));
                None
            }
            END | POP => self.open.get_mut(&range).and_then(Vec::pop),
            _ => return Err(corrupted()),
        };
        if let Some((name, start)) = ended {
            let thread = if kind == POP { number_in(&mut self.threads, range) } else { 0 };
            self.spans.push(Span {
                track: Track::Nvtx(thread),
                name,
                line: None,
                during: start..now,
            });
        }
        Ok(())
    }

    pub fn finish(self, log: &mut Log<'_>) {
        if self.spans.len() == MAX_SPANS {
            log.note(None, format!("a timeline keeps only a program's first {MAX_SPANS} spans"));
        }
        log.add_timeline(self);
    }
}
