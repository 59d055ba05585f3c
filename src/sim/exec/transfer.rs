//! A warp's loads, stores, atomics and fences.

use super::access::Cell;
use super::block::{Block, Step, Stop};
use crate::sim::alu::Alu;
use crate::sim::counters::MemoryRequest;
use crate::sim::memory::{LOCAL_SLOT, SHARED_SLOT, WORKSPACE_SLOT, slot_of, start_of};
use crate::sim::program::{Access, Ordering, Reg, Space};
use crate::sim::sanitizer::{Kind, Stamp, Value};
use crate::sim::{Lanes, WARP_SIZE, lanes_of, mask_where};

/// The grid barrier's counter is left out, because that barrier is modelled as a whole.
fn is_in_buffer(address: u64) -> bool {
    slot_of(address) > WORKSPACE_SLOT
}

impl<'a> Block<'a> {
    /// Each lane's generic address.
    #[inline(always)]
    pub fn addresses(&mut self, step: Step<'_>, base: Reg, access: &Access) -> Result<Lanes, Stop> {
        let addresses = self.unchecked_addresses(step, base, access)?;
        if self.grid.layout.has_peers() || access.space == Space::SharedCluster {
            self.record_remote_accesses(step, &addresses, access.space)?;
        }
        Ok(addresses)
    }

    /// Like `addresses`, without checking which block's shared memory they are in.
    #[inline(always)]
    pub fn unchecked_addresses(
        &mut self,
        step: Step<'_>,
        base: Reg,
        access: &Access,
    ) -> Result<Lanes, Stop> {
        self.require_defined(step, base, "this address")?;
        let (row, offset) = (self.warps[step.warp].registers.row(base), access.offset);
        let mut addresses = [0; WARP_SIZE];
        let pairs = addresses.iter_mut().zip(row);
        match access.space {
            // Addresses within a window have 32 bits. Taking them as signed keeps index -1 near 0.
            Space::Shared | Space::SharedCluster | Space::Local => {
                let start =
                    start_of(if access.space == Space::Local { LOCAL_SLOT } else { SHARED_SLOT });
                pairs.for_each(|(address, base)| {
                    *address = start.wrapping_add_signed((base.wrapping_add(offset) as i32).into())
                });
            }
            _ => {
                pairs.for_each(|(address, base)| *address = base.wrapping_add(offset));
                if !self.grid.memory.windows.is_empty() {
                    self.grid.memory.translate_lanes(&mut addresses);
                }
            }
        }
        Ok(addresses)
    }

    #[inline(always)]
    pub fn count(&mut self, step: Step<'_>, space: Space, request: MemoryRequest<'_>) {
        let counters = self.counters(step);
        let lanes_where = |test: fn(u64) -> bool| {
            request.lanes & mask_where(|lane| test(slot_of(request.addresses[lane])))
        };
        let (global, shared) = match space {
            Space::Global => (request.lanes, 0),
            Space::Shared | Space::SharedCluster => (0, request.lanes),
            Space::Generic => {
                (lanes_where(|slot| slot > LOCAL_SLOT), lanes_where(|slot| slot == SHARED_SLOT))
            }
            Space::Constant | Space::Local => (0, 0),
        };
        if global != 0 {
            counters.add_global(MemoryRequest { lanes: global, ..request });
        }
        if shared != 0 {
            counters.add_shared(MemoryRequest { lanes: shared, ..request }, step.instruction.merge);
        }
        if let Some(recorder) = &mut self.recorder {
            if global != 0 {
                recorder.global(step, MemoryRequest { lanes: global, ..request });
            }
            if shared != 0 {
                recorder.shared(step, MemoryRequest { lanes: shared, ..request });
            }
        }
        if self.examples.is_some() && global | shared != 0 {
            let lanes = if shared == 0 { global } else { shared };
            self.keep_example(step, MemoryRequest { lanes, ..request }, shared != 0);
        }
    }

    fn is_atomic(&self, access: &Access) -> bool {
        match access.ordering {
            Ordering::Plain => false,
            Ordering::Volatile => self.program.analysis.has_fences,
            Ordering::Relaxed | Ordering::Fenced => true,
        }
    }

    #[inline(always)]
    pub fn load(&mut self, step: Step<'a>, access: &Access) -> Result<(), Stop> {
        let (width, targets) = (access.width, &step.instruction.targets[..]);
        let addresses = self.addresses(step, step.instruction.sources[0], access)?;
        self.count(
            step,
            access.space,
            MemoryRequest {
                addresses: &addresses,
                lanes: step.lanes,
                width,
                store: false,
                can_merge: true,
            },
        );
        let (bytes, extend) = (access.element.bytes(), access.element.extender());
        let kind = if self.is_atomic(access) { Kind::AtomicRead } else { Kind::Read };
        self.warps[step.warp].idle_polls += u32::from(access.ordering != Ordering::Plain);

        if kind == Kind::Read
            && let Some(span) = self.read_together(step, &addresses, width)
        {
            self.load_span(step, &span, access);
            return Ok(());
        }

        for lane in lanes_of(step.lanes) {
            let address = addresses[lane];
            let value = self.read(step, lane, address, width, kind);
            for (index, &target) in targets.iter().enumerate() {
                let mut part = value.part(index * bytes, bytes);
                part.bits = extend(part.bits as u64).into();
                self.warps[step.warp].registers.set(target, lane, part);
            }
            if kind == Kind::AtomicRead {
                self.acquire(step, lane, address);
            }
        }
        Ok(())
    }

    pub fn store(&mut self, step: Step<'a>, access: &Access) -> Result<(), Stop> {
        let (width, sources, bytes) =
            (access.width, &step.instruction.sources, access.element.bytes());
        let addresses = self.addresses(step, sources[0], access)?;
        self.count(
            step,
            access.space,
            MemoryRequest {
                addresses: &addresses,
                lanes: step.lanes,
                width,
                store: true,
                can_merge: true,
            },
        );
        let kind = if self.is_atomic(access) { Kind::AtomicWrite } else { Kind::Write };
        if access.ordering == Ordering::Fenced {
            self.fence(step, true);
        }
        for lane in lanes_of(step.lanes) {
            let mut value = Value::default();
            for (index, &source) in sources[1..].iter().enumerate() {
                value.insert(
                    index * bytes,
                    self.warps[step.warp].registers.get(source, lane).part(0, bytes),
                );
            }
            self.write(step, lane, addresses[lane], width, value, kind);
            if kind == Kind::AtomicWrite {
                self.release(step, lane, addresses[lane]);
            }
        }
        Ok(())
    }

    pub fn atomic(&mut self, step: Step<'a>, access: &Access, update: &Alu) -> Result<(), Stop> {
        let (width, sources) = (access.width, &step.instruction.sources);
        let addresses = self.addresses(step, sources[0], access)?;
        let is_shared = slot_of(addresses[step.lanes.trailing_zeros() as usize]) == SHARED_SLOT;
        self.counters(step).atomic_requests += 1;
        self.counters(step).atomic_operations += u64::from(step.lanes.count_ones());
        self.counters(step).global_atomic_requests += u64::from(!is_shared);
        let request = MemoryRequest {
            addresses: &addresses,
            lanes: step.lanes,
            width,
            store: true,
            can_merge: false,
        };
        if let Some(recorder) = &mut self.recorder {
            recorder.atomic(step, request, is_shared);
        }
        if !is_shared {
            self.trace_request(step, request);
        }
        if access.ordering == Ordering::Fenced {
            self.fence(step, true);
        }
        let mut idle = false;
        for lane in lanes_of(step.lanes) {
            let (address, mut old) = (addresses[lane], Value::default());
            if let Some(cell) = self.locate(step, lane, address, width, Kind::AtomicWrite) {
                old = self.peek(cell, width, step.pc);
                if let Cell::Overlay(_) = cell {
                    self.remember_if_unwritten(step, address, old);
                }
                let operand = |index| {
                    sources.get(index).map_or(Value::default(), |&source| {
                        self.warps[step.warp].registers.get(source, lane)
                    })
                };
                let inputs = [old, operand(1), operand(2), Value::default()];
                let mut new =
                    Value::defined(update.run_one(inputs.map(|input| input.bits as u64)).into());
                // An exchange does not use the old value.
                if let Some(tainted) =
                    inputs[usize::from(update.moves_bits)..].iter().find(|input| input.poison != 0)
                {
                    (new.poison, new.origin) = (u16::MAX, tainted.origin);
                }
                let mut new = new.part(0, width);
                if slot_of(address) == WORKSPACE_SLOT {
                    (new, self.at_grid_barrier) = (old, Some(step.pc));
                }
                idle |= new.bits == old.bits;
                self.acquire(step, lane, address);
                self.write_cell(
                    Stamp::new(self.order.now, step.pc, step.thread(lane)),
                    address,
                    cell,
                    width,
                    new,
                    Kind::AtomicWrite,
                );
                self.release(step, lane, address);
            }
            step.instruction
                .targets
                .iter()
                .for_each(|&target| self.warps[step.warp].registers.set(target, lane, old));
        }
        self.warps[step.warp].idle_polls += u32::from(idle);
        Ok(())
    }

    pub fn fence(&mut self, step: Step<'_>, whole_device: bool) {
        self.order.tick();
        for lane in lanes_of(step.lanes) {
            if whole_device {
                self.order.fence_device(step.thread(lane));
            }
            let clock = self.fenced.entry(step.thread(lane)).or_default();
            self.order.release(step.warp, 1 << lane, clock);
        }
    }

    /// An atomic write releases the accesses before the thread's last fence. To other blocks it also
    /// releases those before any `__threadfence()` that the thread is ordered after.
    fn release(&mut self, step: Step<'_>, lane: usize, address: u64) {
        if let Some(clock) = self.fenced.get(&step.thread(lane)) {
            self.released.entry(address).or_default().join(clock);
        }
        if self.program.analysis.has_fences && is_in_buffer(address) {
            for fenced in self.order.publishable(step.thread(lane)) {
                self.publication.release(step.pc, fenced);
            }
        }
    }

    fn acquire(&mut self, step: Step<'_>, lane: usize, address: u64) {
        if let Some(clock) = self.released.get(&address) {
            self.order.acquire(step.warp, 1 << lane, clock);
        }
        // A flag in shared memory may pass on what another warp has read.
        if !self.order.follows_other_blocks(step.warp)
            && (is_in_buffer(address)
                || slot_of(address) == SHARED_SLOT && !self.order.acquired_from.is_empty())
        {
            self.order.tick();
            self.order.follow_other_blocks(step.warp);
        }
    }
}
