//! Copies and fills, and the mistakes in their pointers, sizes and directions.

use super::allocations::Kind;
use super::buffers::is_on_device;
use super::causes::{examine_fill, examine_pitch};
use super::codes::{Code, Failure, Served};
use super::durations::{self, Route};
use super::issuer::Role;
use super::rows::Rows;
use super::session::Session;
use super::sites::Copies;
use super::streams::{Job, SYNCHRONOUS};
use crate::Result;
use crate::sim::{FindingKind, Footprint};

/// A copy of no more than this may be of one struct, whose padding is never written.
const SMALL_STRUCT_BYTES: u64 = 32;
/// The programming guide counts a copy of no more than this as asynchronous, even from pageable memory.
const STAGING_BYTES: u64 = 64 << 10;
/// By their values in `cudaMemcpyKind`: the name, and whether the source and the destination are on
/// the device. `cudaMemcpyDefault` comes next.
const DIRECTIONS: [(&str, [bool; 2]); 4] = [
    ("cudaMemcpyHostToHost", [false, false]),
    ("cudaMemcpyHostToDevice", [false, true]),
    ("cudaMemcpyDeviceToHost", [true, false]),
    ("cudaMemcpyDeviceToDevice", [true, true]),
];

/// Where one end of a copy is.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Pageable,
    /// Registered memory too.
    Pinned,
    Managed,
    Device,
}

fn route_of(sides: [Side; 2]) -> Route {
    match sides {
        [Side::Device | Side::Managed, Side::Device | Side::Managed] => Route::OnDevice,
        [Side::Pageable, Side::Device | Side::Managed] => Route::FromPageable,
        [Side::Pinned, Side::Device | Side::Managed] => Route::FromPinned,
        [Side::Device | Side::Managed, Side::Pageable] => Route::ToPageable,
        [Side::Device | Side::Managed, Side::Pinned] => Route::ToPinned,
        _ => Route::OnHost,
    }
}

/// How long a copy keeps the host waiting.
#[derive(PartialEq)]
enum Wait {
    None,
    ForEarlierWork,
    ForCopy,
}

impl Wait {
    /// By "API synchronization behavior" in the CUDA runtime's reference. Where that says "might",
    /// this follows the toolkits up to 11, which promised to wait for a copy to pageable memory.
    fn of(sides: [Side; 2], is_synchronous: bool) -> Self {
        match sides {
            [_, Side::Pageable] | [Side::Pageable | Side::Pinned, Side::Pinned] => Self::ForCopy,
            _ if !is_synchronous => Self::None,
            [Side::Device, Side::Device] => Self::None,
            [Side::Pageable, Side::Device] => Self::ForEarlierWork,
            _ => Self::ForCopy,
        }
    }
}

impl Session<'_, '_> {
    pub fn copy(&mut self, arguments: [u64; 10]) -> Served {
        let [stream, to, to_pitch, to_heap, from, from_pitch, from_heap, width, height, direction] =
            arguments;
        if width == 0 || height == 0 {
            return Ok(());
        }
        let from = Rows { address: from, pitch: from_pitch, width, height };
        let to = Rows { address: to, pitch: to_pitch, ..from };
        let mut check = || {
            let kinds = [
                self.check_access(from, from_heap, "reads")?,
                self.check_access(to, to_heap, "writes")?,
            ];
            self.check_direction(direction, kinds, [from.address, to.address]).map(|()| kinds)
        };
        let kinds = check().inspect_err(|_| {
            [from, to].into_iter().for_each(|rows| self.buffers.allocations.blame(rows.address))
        })?;

        if self.record_in_graph(stream, Vec::new) {
            return Ok(());
        }
        for rows in [from, to] {
            examine_pitch(&self.buffers.allocations, &mut self.caller, rows);
        }

        let [read, written] = [from, to].map(|rows| self.buffers.allocations.bytes_in_buffer(rows));
        let sides = [(kinds[0], &read), (kinds[1], &written)].map(|(kind, bytes)| match kind {
            Some(Kind::Device) => Side::Device,
            Some(Kind::Managed) => Side::Managed,
            _ if bytes.is_empty() => Side::Pageable,
            _ => Side::Pinned,
        });
        let (mut wait, mut role) = (Wait::of(sides, stream & SYNCHRONOUS != 0), Role::Copy);
        if self.caller.is_replay() {
            wait = Wait::None;
        }
        if wait == Wait::ForEarlierWork {
            self.synchronize_stream(stream)?;
            role = Role::StagedCopy;
        }
        let mut job = self.issue_call(stream, role)?;
        let (route, bytes) = (route_of(sides), width * height);
        self.time_copy(&mut job, route, bytes);
        // The host itself moves pageable memory, a piece at a time, through a staging buffer.
        let is_staged =
            wait == Wait::ForEarlierWork || bytes > STAGING_BYTES && !self.caller.is_replay();
        if route == Route::FromPageable && is_staged {
            self.streams.now = job.clock.time;
        }
        match wait {
            Wait::None => {}
            Wait::ForEarlierWork => self.streams.add_staged_copy(&job.clock),
            Wait::ForCopy => self.wait_for(&job.clock)?,
        }

        let changes = if kinds.map(is_on_device) == [true, true] {
            let changes = self.buffers.copy_on_device(to, from)?;
            let [source, target] =
                [from, to].map(|rows| self.buffers.allocations[rows.address].address);
            self.held_back.follow_copy(source, target);
            if self.held_back.has(target) {
                self.renew_guard(target);
            }
            changes
        } else {
            let data = self.buffers.gather(from, kinds[0])?;
            if is_on_device(kinds[0]) {
                self.examine_download(from)?;
            }
            self.buffers.scatter(to, kinds[1], &data)?
        };
        self.track_all(&job, &read, &written, changes);
        Ok(())
    }

    pub fn fill(&mut self, [stream, address, pitch, value, width, height]: [u64; 6]) -> Served {
        if width == 0 || height == 0 {
            let message =
                format!("{} is given a size of 0, so it does nothing", self.caller.function());
            let help = "the value comes before the size, as in cudaMemset(pointer, 0, bytes)";
            if value > u8::MAX.into() {
                self.caller.suspect(FindingKind::InvalidCall, message, help);
            }
            return Ok(());
        }
        let rows = Rows { address, pitch, width, height };
        let kind = self.check_access(rows, 0, "writes").map_err(|failure| match failure {
            Failure::Returns(Code::InvalidPitchValue) => Failure::Returns(Code::InvalidValue),
            other => other,
        })?;
        if kind.is_none() && self.buffers.allocations.registered_as(address).is_none() {
            let message = format!("{} is given a host pointer", self.caller.function());
            let help = "pass the pointer that cudaMalloc returned, or use memset for host memory";
            return Err(self.caller.reject_pointer(Code::InvalidValue, message, help));
        }
        examine_fill(&mut self.caller, value as i32);
        if self.record_in_graph(stream, Vec::new) {
            return Ok(());
        }
        let mut job = self.issue_call(stream, Role::Copy)?;
        self.time_copy(&mut job, Route::Fill, width * height);
        if stream & SYNCHRONOUS != 0 && kind != Some(Kind::Device) {
            self.wait_for(&job.clock)?;
        }
        let data = vec![value as u8; (width * height) as usize];
        let changes = self.buffers.scatter(rows, kind, &data)?;
        let written = self.buffers.allocations.bytes_in_buffer(rows);
        self.track_all(&job, &Footprint::default(), &written, changes);
        Ok(())
    }

    fn time_copy(&mut self, job: &mut Job, route: Route, bytes: u64) {
        let duration = durations::of_copy(&self.card, route, bytes);
        self.schedule(job, route.name(), duration);
        self.caller.log.copies(Copies {
            route,
            bytes: Some(bytes),
            count: 1,
            predicted_ms: duration.ms,
        });
    }

    fn check_direction(
        &mut self,
        direction: u64,
        kinds: [Option<Kind>; 2],
        addresses: [u64; 2],
    ) -> Served {
        if direction == DIRECTIONS.len() as u64 {
            return Ok(());
        }
        let Some(&(name, stated)) = DIRECTIONS.get(direction as usize) else {
            let message = format!("{direction} is not a cudaMemcpyKind");
            let help = "pass a direction such as cudaMemcpyHostToDevice";
            return Err(self.caller.reject(Code::InvalidMemcpyDirection, message, help));
        };
        // Either side can reach pinned and managed memory.
        let actual = [0, 1].map(|side| match kinds[side] {
            Some(Kind::Device) => true,
            None if self.buffers.allocations.registered_as(addresses[side]).is_none() => false,
            _ => stated[side],
        });
        if actual == stated {
            return Ok(());
        }
        let [from, to] = [0, 1].map(|side| {
            match self.buffers.allocations.near(addresses[side]).filter(|_| actual[side]) {
                Some(buffer) => format!("{}, on the device", buffer.name),
                None => "not a device pointer".to_owned(),
            }
        });
        let message = format!(
            "{} is told {name}, but the destination is {to}, and the source is {from}",
            self.caller.function()
        );
        let help = match actual {
            [false, false] if addresses.iter().any(|&address| self.modules.is_shadow(address)) => {
                "copy a __device__ or __constant__ variable with \
                 cudaMemcpyToSymbol or cudaMemcpyFromSymbol"
            }
            [false, false] => {
                "pass the pointer that cudaMalloc set, and not its address or a host pointer"
            }
            _ => {
                "the destination comes first and the source \
                 second, so swap them or change the direction"
            }
        };
        let function = self.caller.function();
        let is_symbol = ["FromSymbol", "ToSymbol"].map(|end| function.contains(end));
        let code = if (0..2).any(|side| is_symbol[side] && !stated[side]) {
            Code::InvalidMemcpyDirection
        } else {
            Code::InvalidValue
        };
        let failure = self.caller.reject(code, message, help);
        // The behaviour is undefined, but a GPU does the copy if device memory is merely called host memory.
        let fails = (0..2).any(|side| stated[side] && !actual[side]);
        if fails || code != Code::InvalidValue { Err(failure) } else { Ok(()) }
    }

    /// Looks for results that were never computed, in a copy from the device.
    fn examine_download(&mut self, rows: Rows) -> Served {
        let (buffer, rows) = (self.buffers.allocations[rows.address].address, rows.joined());
        self.buffers.record_download(rows, self.caller.line());

        let memory = self.buffers.memory();
        let counts = rows.starts().map(|start| memory.unwritten_in(start, rows.width as usize));
        let (unwritten, bytes) =
            (counts.sum::<Result<usize, _>>()? as u64, rows.width * rows.height);
        // After a finding, this would be only its consequence.
        if unwritten == 0
            || self.held_back.report(&mut self.caller, buffer)
            || self.caller.log.has_findings()
            || self.launches.has_unchecked()
        {
            return Ok(());
        }
        let (function, name) = (self.caller.function(), &self.buffers.allocations[buffer].name);
        if unwritten == bytes {
            let help = "check that a kernel or a copy writes this buffer, \
                and that it is the one that holds the result";
            let message = format!("{function} reads {name}, which was never filled");
            self.caller.suspect(FindingKind::Uninitialized, message, help);
        } else if bytes > SMALL_STRUCT_BYTES {
            let message = format!(
                "{function} reads {bytes} bytes of {name}, of which {unwritten} were never \
                 written. If they are results, check that the grid covers every element"
            );
            self.caller.note(message);
        }
        Ok(())
    }
}
