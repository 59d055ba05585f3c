//! Checks the host's accesses to guarded pages against the work that may still be using them.

use std::ops::Range;

use super::channel::{ApiCall, Stop};
use super::codes::Served;
use super::guards::Protection;
use super::races::HostAccess;
use super::session::Session;
use crate::Result;

/// The values of `Reply`, in `runtime/signals.cpp`.
pub enum Reply {
    Resume,
    Step,
}

impl Session<'_, '_> {
    /// Checks an access by the host to `addresses`, and lets it through. Their pages stay open unless
    /// the program `may_step` and more may be found in them. Returns whether it must step.
    fn examine(
        &mut self,
        addresses: Range<u64>,
        access: &HostAccess,
        may_step: bool,
    ) -> Result<bool, Stop> {
        let (writes, function, mut needs_step) = (access.writes, access.function, false);
        for buffer in self.buffers.host.buffers_in(&addresses) {
            let [bytes, around] = self.buffers.host.on_device(buffer, &addresses);
            let (order, caller) = ((&self.streams, &self.host_functions), &mut self.caller);
            let (allocation, range) = (&self.buffers.allocations[buffer], bytes.clone());
            let has_found =
                self.pending.check_host_access(order, caller, allocation, range, access)
                    || !writes && self.held_back.reads_spoiled(&mut self.buffers, caller, bytes)?;
            let clock = self.host_functions.clock_of(function);
            let may_find = !writes && self.held_back.has(buffer)
                || self.pending.uses(&self.streams, buffer, &clock, around);
            if may_step && !has_found && may_find {
                needs_step = true;
            } else {
                self.buffers.host.leave_open(buffer, &addresses, function);
            }
        }
        self.buffers.host.lift(addresses, Protection::Open)?;
        Ok(needs_step)
    }

    /// For an access that is made by a system call, or by a library on the program's behalf.
    pub fn host_accesses(
        &mut self,
        address: u64,
        bytes: u64,
        writes: bool,
        function: u64,
    ) -> Served {
        let access = HostAccess { writes, function, line: self.caller.line() };
        Ok(self.examine(address..address.saturating_add(bytes), &access, false).map(drop)?)
    }

    /// `None` unless the signal is a fault on a guarded page.
    pub fn resume_after_fault(&mut self, signal: &ApiCall) -> Result<Option<Reply>, Stop> {
        let &[number, address, _, writes, function] = &signal.arguments[..] else {
            return Ok(None);
        };
        // Another thread may have opened the page already, so its protection is no evidence.
        let byte = address..address.saturating_add(1);
        if number != signal_hook::consts::SIGSEGV as u64
            || self.buffers.host.buffers_in(&byte).is_empty()
        {
            return Ok(None);
        }
        let line = self.caller.line_of(&signal.backtrace);
        let access = HostAccess { writes: writes != 0, function, line };
        if !self.examine(byte, &access, self.buffers.host.may_step())? {
            return Ok(Some(Reply::Resume));
        }
        self.buffers.host.count_step();
        if !self.buffers.host.may_step() {
            let message = "the host often accesses memory beside bytes that the device is using. From here \
                on, only its first access to such a page is checked for a race";
            self.caller.log.note(access.line, message.to_owned());
        }
        Ok(Some(Reply::Step))
    }
}
