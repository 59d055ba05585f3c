//! Device memory that is reused. Allocating and freeing it take longer than a small kernel, and
//! freeing waits for the GPU.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use crate::Result;
use crate::device::Device;

pub struct Pool<D: Device> {
    /// Buffers that were dropped, oldest first, each with its size in bytes.
    idle: RefCell<VecDeque<(usize, D::Buffer)>>,
    max_idle: usize,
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

impl<D: Device> Pool<D> {
    /// The last `max_idle` buffers to be dropped are kept for requests of their size. That is safe
    /// while kernels still use them, because all work is on one stream.
    pub fn new(device: D, max_idle: usize) -> Rc<Self> {
        Rc::new(Self { idle: RefCell::default(), max_idle, device })
    }

    pub fn allocate(self: &Rc<Self>, name: &str, bytes: usize) -> Result<Pooled<D>> {
        let same_size = self.idle.borrow().iter().rposition(|&(size, _)| size == bytes);
        let buffer = match same_size.and_then(|index| self.idle.borrow_mut().remove(index)) {
            Some((_, buffer)) => buffer,
            None => self.device.allocate(name, bytes)?,
        };
        Ok(Pooled { buffer: Some(buffer), bytes, pool: self.clone() })
    }

    pub fn free_idle(&self) {
        self.idle.borrow_mut().clear();
    }
}

impl<D: Device> Pooled<D> {
    pub fn address(&self) -> u64 {
        D::address(self.buffer.as_ref().expect("the buffer is taken only on drop"))
    }

    pub fn upload(&self, from: &[u8]) -> Result<()> {
        self.pool.device.copy_to_device(from, self.address())
    }

    pub fn download(&self, to: &mut [u8]) -> Result<()> {
        self.pool.device.copy_to_host(self.address(), to)
    }
}

impl<D: Device> Drop for Pooled<D> {
    fn drop(&mut self) {
        let mut idle = self.pool.idle.borrow_mut();
        idle.extend(self.buffer.take().map(|buffer| (self.bytes, buffer)));
        if idle.len() > self.pool.max_idle {
            idle.pop_front();
        }
    }
}
