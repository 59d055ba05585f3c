//! Device memory that can be reused. Allocating and freeing it take longer than a small kernel,
//! and freeing waits for the GPU, so a timed operation must do neither.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use crate::Result;
use crate::device::Device;

/// Free buffers, by their size in bytes.
type FreeLists<D> = HashMap<usize, Vec<<D as Device>::Buffer>>;

pub struct Pool<D: Device> {
    /// `None` while dropped buffers are freed.
    free_lists: RefCell<Option<FreeLists<D>>>,
    // Last, so that it outlives its buffers.
    pub device: D,
}

/// A buffer, which keeps its device open.
pub struct Pooled<D: Device> {
    /// Taken only when this is dropped.
    buffer: Option<D::Buffer>,
    bytes: usize,
    pool: Rc<Pool<D>>,
}

const NOT_DROPPED: &str = "the buffer is taken only on drop";

impl<D: Device> Pool<D> {
    pub fn new(device: D) -> Rc<Self> {
        Rc::new(Self { free_lists: RefCell::new(None), device })
    }

    /// From now on a dropped buffer is kept for the next request of its size. That is safe while
    /// kernels still use it, because all work is on one stream.
    pub fn keep_buffers(&self) {
        self.free_lists.borrow_mut().get_or_insert_default();
    }

    pub fn allocate(self: &Rc<Self>, name: &str, bytes: usize) -> Result<Pooled<D>> {
        let reused = self
            .free_lists
            .borrow_mut()
            .as_mut()
            .and_then(|free_lists| free_lists.get_mut(&bytes)?.pop());
        let buffer = reused.map_or_else(|| self.device.allocate(name, bytes), Ok)?;
        Ok(Pooled { buffer: Some(buffer), bytes, pool: self.clone() })
    }
}

impl<D: Device> Pooled<D> {
    pub fn address(&self) -> u64 {
        D::address(self.buffer.as_ref().expect(NOT_DROPPED))
    }

    pub fn upload(&mut self, from: &[u8]) -> Result<()> {
        self.pool.device.upload(from, self.buffer.as_mut().expect(NOT_DROPPED))
    }

    pub fn download(&self, to: &mut [u8]) -> Result<()> {
        self.pool.device.download(self.buffer.as_ref().expect(NOT_DROPPED), to)
    }
}

impl<D: Device> Drop for Pooled<D> {
    fn drop(&mut self) {
        if let Some(free_lists) = self.pool.free_lists.borrow_mut().as_mut() {
            free_lists.entry(self.bytes).or_default().extend(self.buffer.take());
        }
    }
}
