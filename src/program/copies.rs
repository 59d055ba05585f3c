//! Copies and fills, and the mistakes in their pointers, sizes and directions.

use std::ops::Range;

use super::allocations::Kind;
use super::codes::Code;
use super::session::{Served, Session};
use super::streams::{BLOCKING, Work};
use crate::sim::{FindingKind, Memory};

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
            None => return Ok(None),
            Some(buffer) if buffer.freed.is_some() => (
                FindingKind::UseAfterFree,
                format!("{}, which has been freed", buffer.name),
                "free a buffer only after its last use",
            ),
            Some(buffer) if buffer.holds(rows.address, bytes) => return Ok(Some(buffer.kind)),
            Some(buffer) => {
                let from = match buffer.offset_of(rows.address) {
                    0 => String::new(),
                    offset => format!(", starting at byte {offset},"),
                };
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

        // Even an asynchronous copy waits if its destination is pageable.
        let on_device = kinds.map(|kind| matches!(kind, Some(Kind::Device | Kind::Registered(_))));
        let to_pageable =
            kinds[1].is_none() && self.allocations.registered_as(to.address).is_none();
        let waits = to_pageable || stream == BLOCKING && on_device != [true, true];
        let work = self.enqueue(stream)?;
        if from.joined().height == 1 {
            self.check_source_is_ready(from.addresses(), work);
        }
        if waits {
            self.synchronize_stream(stream)?;
        }

        if on_device[0] {
            self.give_to_device(from.address)?;
        }
        if on_device == [true, true] {
            self.give_to_device(to.address)?;
            let [source, target] = [from, to].map(|rows| self.allocations[rows.address].address);
            self.held_back.extend(self.held_back.get(&source).map(|cause| (target, cause.clone())));
            for (to, from) in to.starts().zip(from.starts()) {
                self.memory.copy(to, from, width as usize)?;
            }
            return self.mark_written_by_device(to.addresses(), work);
        }
        let data = self.gather(from, on_device[0])?;
        if on_device[0] {
            self.examine_download(from)?;
        }
        self.scatter(to, kinds[1], &data, work, waits)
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
        let work = self.enqueue(stream)?;
        self.scatter(
            rows,
            kind,
            &vec![value as u8; (width * height) as usize],
            work,
            stream == BLOCKING,
        )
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
    pub fn gather(&mut self, rows: Rows, on_device: bool) -> Served<Vec<u8>> {
        let all = match on_device {
            true => self.memory.read(rows.address, rows.extent() as usize)?.to_vec(),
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

    /// Writes `data` to `rows`, as part of `work`, for which the host may have `waited`.
    pub fn scatter(
        &mut self,
        rows: Rows,
        kind: Option<Kind>,
        data: &[u8],
        work: Work,
        waited: bool,
    ) -> Served {
        let rows = rows.joined();
        let pieces = rows.starts().zip(data.chunks(rows.width as usize));
        if let Some(Kind::Device | Kind::Registered(_)) = kind {
            self.give_to_device(rows.address)?;
            pieces.into_iter().try_for_each(|(start, piece)| self.write_device(start, piece))?;
            if !waited && rows.height == 1 {
                self.remember_write(rows.addresses(), work);
            }
            return self.mark_written_by_device(rows.addresses(), work);
        }
        pieces.into_iter().try_for_each(|(start, piece)| self.write_host(start, piece))?;
        match kind.is_some() && !waited {
            true => self.guard(rows.addresses(), work),
            false => Ok(()),
        }
    }
}
