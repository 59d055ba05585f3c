//! Copies and fills, and the mistakes in their pointers, sizes and directions.

use std::ops::Range;

use super::allocations::Kind;
use super::codes::Code;
use super::races::Role;
use super::session::{Served, Session};
use super::streams::SYNCHRONOUS;
use crate::sim::{FindingKind, Footprint, Memory};

/// By their values in `cudaMemcpyKind`: the name, and whether the source and the destination are on
/// the device. `cudaMemcpyDefault` comes next.
const DIRECTIONS: [(&str, [bool; 2]); 4] = [
    ("cudaMemcpyHostToHost", [false, false]),
    ("cudaMemcpyHostToDevice", [false, true]),
    ("cudaMemcpyDeviceToHost", [true, false]),
    ("cudaMemcpyDeviceToDevice", [true, true]),
];

pub const SIZE_HELP: &str = "sizes are in bytes, so the allocation and the copy \
    both need the number of elements times sizeof(element)";

/// `height` runs of `width` bytes, which start `pitch` bytes apart.
#[derive(Clone, Copy)]
pub struct Rows {
    pub address: u64,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

impl Rows {
    pub fn of_bytes(address: u64, bytes: u64) -> Self {
        Self { address, pitch: bytes, width: bytes, height: 1 }
    }

    /// From the first byte to the last.
    pub fn extent(self) -> u64 {
        self.pitch.saturating_mul(self.height - 1).saturating_add(self.width)
    }

    pub fn addresses(self) -> Range<u64> {
        self.address..self.address.saturating_add(self.extent())
    }

    pub fn starts(self) -> impl Iterator<Item = u64> {
        (0..self.height).map(move |row| self.address.wrapping_add(row * self.pitch))
    }

    pub fn runs(self) -> impl Iterator<Item = Range<u64>> {
        let rows = self.joined();
        rows.starts().map(move |start| start..start.saturating_add(rows.width))
    }

    /// The same bytes as a single row, if there are no gaps.
    pub fn joined(self) -> Self {
        let width = self.extent();
        if self.pitch == self.width {
            Self { width, pitch: width, height: 1, ..self }
        } else {
            self
        }
    }
}

/// Where one end of a copy is.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    Pageable,
    /// Registered memory too.
    Pinned,
    Managed,
    Device,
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

/// Whether a copy reaches this kind of memory through the simulator, and not through the program.
fn is_on_device(kind: Option<Kind>) -> bool {
    !matches!(kind, None | Some(Kind::Pinned))
}

impl Session<'_, '_> {
    /// Checks that the current call may access `rows`, which it `verb`. Returns the kind of buffer,
    /// or `None` for ordinary host memory, of which `heap_bytes` is the size or 0.
    pub fn check_access(
        &mut self,
        rows: Rows,
        heap_bytes: u64,
        verb: &str,
    ) -> Served<Option<Kind>> {
        let (function, bytes) = (&self.call.function, rows.extent());
        if rows.pitch < rows.width {
            let message = format!(
                "{function} {verb} rows of {} bytes with a pitch of only {}",
                rows.width, rows.pitch
            );
            let help = "the width and both pitches are in bytes. A dense array's \
                pitch is its width, and cudaMallocPitch returns the other";
            return Err(self.reject(
                Code::InvalidPitchValue,
                FindingKind::InvalidCall,
                message,
                help,
            ));
        }
        let from = |offset| match offset {
            0 => String::new(),
            offset => format!(", starting at byte {offset},"),
        };
        let (kind, problem, help) = match self.allocations.near(rows.address) {
            None if rows.address == 0 => (
                FindingKind::InvalidPointer,
                "through a null pointer".to_owned(),
                "allocate the buffer first, and check that the allocation succeeded. A \
                 function that allocates must take the pointer by reference, or return it",
            ),
            None if (1..bytes).contains(&heap_bytes) => (
                FindingKind::OutOfBounds,
                format!("{bytes} bytes of a host buffer that has only {heap_bytes}"),
                SIZE_HELP,
            ),
            None if bytes > Memory::DEFAULT_CAPACITY => (
                FindingKind::OutOfBounds,
                format!("{bytes} bytes, which is more than any buffer has"),
                SIZE_HELP,
            ),
            None if heap_bytes > 0 => return Ok(None),
            None => match self.lines.variable_holding(rows.address, &self.call) {
                Some((variable, offset)) if offset + bytes > variable.bytes => (
                    FindingKind::OutOfBounds,
                    format!(
                        "{bytes} bytes{} of the host's `{}`, which has only {}",
                        from(offset as i64),
                        variable.name,
                        variable.bytes
                    ),
                    match variable.element.is_empty() && variable.bytes == 8 {
                        true => "if that is a pointer, pass it without &",
                        false => SIZE_HELP,
                    },
                ),
                _ => return Ok(None),
            },
            Some(buffer) if buffer.freed.is_some() => (
                FindingKind::UseAfterFree,
                format!("{}, which has been freed", buffer.name),
                "free a buffer only after its last use",
            ),
            Some(buffer) if buffer.holds(rows.address, bytes) => return Ok(Some(buffer.kind)),
            Some(buffer) => {
                let from = from(buffer.offset_of(rows.address));
                (
                    FindingKind::OutOfBounds,
                    format!(
                        "{bytes} bytes{from} of {}, which has only {}",
                        buffer.name, buffer.bytes
                    ),
                    SIZE_HELP,
                )
            }
        };
        Err(self.reject_use_of(rows.address, kind, format!("{function} {verb} {problem}"), help))
    }

    pub fn copy(&mut self, arguments: [u64; 10]) -> Served {
        let [to, to_pitch, to_heap, from, from_pitch, from_heap, width, height, direction, stream] =
            arguments;
        if width == 0 || height == 0 {
            return Ok(());
        }
        let [from, to] = [(from, from_pitch), (to, to_pitch)].map(|(address, pitch)| Rows {
            address,
            pitch,
            width,
            height,
        });
        let mut check = || {
            let kinds = [
                self.check_access(from, from_heap, "reads")?,
                self.check_access(to, to_heap, "writes")?,
            ];
            self.check_direction(direction, kinds, [from.address, to.address]).map(|()| kinds)
        };
        let kinds = check()
            .inspect_err(|_| [from, to].into_iter().for_each(|rows| self.blame(rows.address)))?;

        [from, to].into_iter().for_each(|rows| self.examine_pitch(rows));

        let [read, written] = [from, to].map(|rows| self.allocations.bytes_in_buffer(rows));
        let sides = [(kinds[0], &read), (kinds[1], &written)].map(|(kind, bytes)| match kind {
            Some(Kind::Device) => Side::Device,
            Some(Kind::Managed) => Side::Managed,
            _ if bytes.is_empty() => Side::Pageable,
            _ => Side::Pinned,
        });
        let (wait, mut role) = (Wait::of(sides, stream & SYNCHRONOUS != 0), Role::Copy);
        if wait == Wait::ForEarlierWork {
            self.synchronize_stream(stream)?;
            role = Role::StagedCopy;
        }
        let job = self.issue_call(stream, role)?;
        match wait {
            Wait::None => {}
            Wait::ForEarlierWork => self.streams.add_staged_copy(&job.clock),
            Wait::ForCopy => self.wait_for(&job.clock)?,
        }

        let changes = if kinds.map(is_on_device) == [true, true] {
            self.copy_on_device(to, from)?
        } else {
            let data = self.gather(from, kinds[0])?;
            if is_on_device(kinds[0]) {
                self.examine_download(from)?;
            }
            self.scatter(to, kinds[1], &data)?
        };
        self.track_all(&job, &read, &written, changes);
        Ok(())
    }

    /// Returns whether any byte changes.
    fn copy_on_device(&mut self, to: Rows, from: Rows) -> Served<bool> {
        self.give_to_device(from.addresses())?;
        self.give_to_device(to.addresses())?;
        let [source, target] = [from, to].map(|rows| self.allocations[rows.address].address);
        self.held_back.extend(self.held_back.get(&source).map(|cause| (target, cause.clone())));
        let (width, mut changes) = (to.width as usize, false);
        for (to, from) in to.starts().zip(from.starts()) {
            changes = changes
                || self.memory.unwritten_in(from, width)? > 0
                || self.would_change(to, self.memory.read(from, width)?)?;
            self.memory.copy(to, from, width)?;
        }
        self.mark_written_by_device(&to.runs().collect(), changes)?;
        if self.held_back.contains_key(&target) {
            self.renew_guard(target);
        }
        Ok(changes)
    }

    fn would_change(&self, address: u64, data: &[u8]) -> Served<bool> {
        Ok(self.memory.unwritten_in(address, data.len())? > 0
            || self.memory.read(address, data.len())? != data)
    }

    pub fn fill(&mut self, [address, pitch, value, width, height, stream]: [u64; 6]) -> Served {
        if width == 0 || height == 0 {
            let message =
                format!("{} is given a size of 0, so it does nothing", self.call.function);
            let help = "the value comes before the size, as in cudaMemset(pointer, 0, bytes)";
            if value > u8::MAX.into() {
                self.log.suspect(self.finding(FindingKind::InvalidCall, message, help));
            }
            return Ok(());
        }
        let rows = Rows { address, pitch, width, height };
        let kind = self.check_access(rows, 0, "writes")?;
        if kind.is_none() && self.allocations.registered_as(address).is_none() {
            let message = format!("{} is given a host pointer", self.call.function);
            return Err(self.reject(
                Code::InvalidValue,
                FindingKind::InvalidPointer,
                message,
                "pass the pointer that cudaMalloc returned, or use memset for host memory",
            ));
        }
        self.examine_fill(value as i32);
        let job = self.issue_call(stream, Role::Copy)?;
        if stream & SYNCHRONOUS != 0 && kind != Some(Kind::Device) {
            self.wait_for(&job.clock)?;
        }
        let changes = self.scatter(rows, kind, &vec![value as u8; (width * height) as usize])?;
        self.track_all(
            &job,
            &Footprint::default(),
            &self.allocations.bytes_in_buffer(rows),
            changes,
        );
        Ok(())
    }

    fn check_direction(
        &mut self,
        direction: u64,
        kinds: [Option<Kind>; 2],
        addresses: [u64; 2],
    ) -> Served {
        let Some(&(name, stated)) = DIRECTIONS.get(direction as usize) else {
            let message = format!("{direction} is not a cudaMemcpyKind");
            let is_default = direction == DIRECTIONS.len() as u64;
            return if is_default {
                Ok(())
            } else {
                Err(self.reject(
                    Code::InvalidMemcpyDirection,
                    FindingKind::InvalidCall,
                    message,
                    "pass a direction such as cudaMemcpyHostToDevice",
                ))
            };
        };
        // Either side can reach pinned and managed memory.
        let actual = [0, 1].map(|side| match kinds[side] {
            Some(Kind::Device) => true,
            None if self.allocations.registered_as(addresses[side]).is_none() => false,
            _ => stated[side],
        });
        if actual == stated {
            return Ok(());
        }
        let [from, to] = [0, 1].map(|side| {
            match self.allocations.near(addresses[side]).filter(|_| actual[side]) {
                Some(buffer) => format!("{}, on the device", buffer.name),
                None => "not a device pointer".to_owned(),
            }
        });
        let message = format!(
            "{} is told {name}, but the destination is {to}, and the source is {from}",
            self.call.function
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
        Err(self.reject(Code::InvalidValue, FindingKind::InvalidCall, message, help))
    }

    /// The bytes of `rows`, without the gaps.
    pub fn gather(&mut self, rows: Rows, kind: Option<Kind>) -> Served<Vec<u8>> {
        let all = match is_on_device(kind) {
            true => {
                self.give_to_device(rows.addresses())?;
                self.memory.read(rows.address, rows.extent() as usize)?.to_vec()
            }
            false => self.read_host(rows.address, rows.extent())?,
        };
        if rows.pitch == rows.width {
            return Ok(all);
        }
        Ok(all
            .chunks(rows.pitch as usize)
            .map(|row| &row[..rows.width as usize])
            .collect::<Vec<_>>()
            .concat())
    }

    /// Writes `data` to `rows`. Returns whether any byte changes.
    pub fn scatter(&mut self, rows: Rows, kind: Option<Kind>, data: &[u8]) -> Served<bool> {
        let rows = rows.joined();
        let mut pieces = rows.starts().zip(data.chunks(rows.width as usize));
        if !is_on_device(kind) {
            return pieces.try_fold(false, |changes, (start, piece)| {
                Ok(changes | self.write_host(start, piece)?)
            });
        }
        self.give_to_device(rows.addresses())?;
        let mut changes = false;
        for (start, piece) in pieces {
            if self.would_change(start, piece)? {
                changes = true;
                self.memory.write(start, piece)?;
            }
        }
        self.mark_written_by_device(&rows.runs().collect(), changes)?;
        Ok(changes)
    }
}
