//! The call that is being served, its line in the user's files, and what is reported about it.

use super::channel::ApiCall;
use super::codes::{Code, Failure};
use super::lines::Lines;
use super::log::Log;
use super::variables::Variable;
use crate::sim::{Finding, FindingKind, Line};
use crate::tool::nvcc::OwnFiles;

pub struct Caller<'a, 'log> {
    pub log: &'a mut Log<'log>,
    pub lines: Lines<'a>,
    call: ApiCall,
    line: Option<Line>,
    is_marked: bool,
}

impl<'a, 'log> Caller<'a, 'log> {
    pub fn new(log: &'a mut Log<'log>, lines: Lines<'a>, is_marked: bool) -> Self {
        Self { log, lines, call: ApiCall::default(), line: None, is_marked }
    }

    pub fn begin(&mut self, call: ApiCall) {
        // A launch's backtrace starts in a stub that nvcc attributes to the kernel's own definition.
        let chevrons = call.arguments.last().filter(|_| call.operation == "launch");
        let launch = chevrons.and_then(|address| self.lines.find(&[address.wrapping_sub(1)]));
        (self.line, self.call) = (launch.or_else(|| self.lines.find(&call.backtrace)), call);
    }

    /// Between calls, no API function is to blame.
    pub fn forget_call(&mut self) {
        self.call = ApiCall::default();
    }

    pub fn call(&self) -> &ApiCall {
        &self.call
    }

    /// Whether the call is a node of a graph that is being launched.
    pub fn is_replay(&self) -> bool {
        self.call.saved.is_some()
    }

    pub fn function(&self) -> String {
        self.call.function.clone()
    }

    pub fn line(&self) -> Option<Line> {
        self.line.clone()
    }

    pub fn set_line(&mut self, line: Option<Line>) {
        self.line = line;
    }

    pub fn line_of(&mut self, backtrace: &[u64]) -> Option<Line> {
        self.lines.find(backtrace)
    }

    pub fn own_files(&self) -> &'a OwnFiles {
        self.lines.own_files
    }

    pub fn variable_holding(&mut self, address: u64) -> Option<(&Variable, u64)> {
        self.lines.variable_holding(address, &self.call)
    }

    /// A mark never depends on a prediction, and a missing wait always costs it.
    pub fn is_marked(&self) -> bool {
        self.is_marked
    }

    /// A finding about the current call.
    pub fn finding(&self, kind: FindingKind, message: String, help: &'static str) -> Finding {
        Finding { line: self.line(), ..Finding::new(kind, message, help) }
    }

    pub fn note(&mut self, message: String) {
        self.log.note(self.line(), message);
    }

    pub fn hint(&mut self, message: String) {
        self.log.hint(self.line(), message);
    }

    pub fn suspect(&mut self, kind: FindingKind, message: String, help: &'static str) {
        self.log.suspect(self.finding(kind, message, help));
    }

    /// Reports a mistake in the current call, which then returns `code`.
    pub fn reject(&mut self, code: Code, message: String, help: &'static str) -> Failure {
        self.log.finding(self.finding(FindingKind::InvalidCall, message, help));
        Failure::Returns(code)
    }

    pub fn reject_pointer(&mut self, code: Code, message: String, help: &'static str) -> Failure {
        self.log.finding(self.finding(FindingKind::InvalidPointer, message, help));
        Failure::Returns(code)
    }

    pub fn invalid_handle(&mut self, what: &str, help: &'static str) -> Failure {
        let function = self.function();
        let message =
            format!("the {what} given to {function} was never created, or has been destroyed");
        self.reject(Code::InvalidResourceHandle, message, help)
    }
}
