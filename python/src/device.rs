//! A GPU or the simulator. One thread owns it and runs every request in turn, so Python's threads
//! can share it, and Ctrl-C need not wait for a kernel.

use std::collections::HashMap;
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;
use std::{process, slice, thread};

use gemmlab::Precision;
use gemmlab::linalg::strided::{
    Allocation, RawDevice, Stack, check_room_for_a_thread, interruptible,
};
use numpy::{PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::errors::{Doubts, Error, doubts, to_python};
use crate::method::{Method, activation_named};

const SIGNAL_PERIOD: Duration = Duration::from_millis(50);

/// What the device's thread owns.
struct Owned {
    allocations: HashMap<u64, Allocation>,
    device: RawDevice,
}

type Errand = Box<dyn FnOnce(&mut Owned) + Send>;

#[pyclass(frozen, module = "gemmlab._native")]
pub struct Device {
    requests: Sender<Errand>,
    process: u32,
    #[pyo3(get)]
    name: String,
    /// The driver's number for the GPU, or `None` for the simulator.
    #[pyo3(get)]
    ordinal: Option<usize>,
}

/// Device memory, which goes back to the pool when this is dropped.
#[pyclass(frozen, module = "gemmlab._native")]
pub struct Memory {
    #[pyo3(get)]
    address: u64,
    requests: Sender<Errand>,
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it may be called at any time.
        if unsafe { pyo3::ffi::Py_IsInitialized() } == 0 {
            // The driver is about to shut down, and a call from another thread would race with that.
            return;
        }
        let address = self.address;
        self.requests.send(Box::new(move |owned| drop(owned.allocations.remove(&address)))).ok();
    }
}

/// The address, NumPy's character for the type, the shape and the strides. bf16 comes as `uint16`.
type RawStack = (u64, char, Vec<usize>, Vec<isize>);

fn stack((address, element, shape, strides): RawStack) -> Stack {
    let precision = match element {
        'e' => Precision::F16,
        'H' => Precision::Bf16,
        'f' => Precision::F32,
        _ => Precision::F64,
    };
    Stack { address, precision, axes: shape.into_iter().zip(strides).collect() }
}

/// Waits without the GIL, until a signal's handler raises an exception.
fn wait<T: Send>(py: Python<'_>, mut replies: Receiver<gemmlab::Result<T>>) -> PyResult<T> {
    loop {
        let replies = &mut replies;
        match py.detach(move || replies.recv_timeout(SIGNAL_PERIOD)) {
            Ok(reply) => return reply.map_err(to_python),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(_) => return Err(Error::new_err("the device's thread has stopped")),
        }
    }
}

impl Device {
    /// After an exception, `work` stops at its next launch, and nobody waits for that.
    fn ask<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Owned) -> gemmlab::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        if self.process != process::id() {
            return Err(Error::new_err(format!(
                "this process was forked from one that had used the {}, so it cannot\n\
                 help: start it with multiprocessing.get_context(\"spawn\")",
                self.name
            )));
        }
        let ((reply, replies), abandoned) = (mpsc::channel(), Arc::new(AtomicBool::new(false)));
        let seen = abandoned.clone();
        let request = move |owned: &mut Owned| {
            reply.send(interruptible(move || seen.load(Ordering::Relaxed), || work(owned))).ok();
        };
        self.requests.send(Box::new(request)).ok();
        wait(py, replies).inspect_err(|_| abandoned.store(true, Ordering::Relaxed))
    }

    /// Also returns the warnings.
    fn compute<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&RawDevice) -> gemmlab::Result<T> + Send + 'static,
    ) -> PyResult<(Vec<String>, T)> {
        self.ask(py, |Owned { device, .. }| {
            work(device).map(|outcome| (device.engine().take_warnings(), outcome))
        })
    }

    /// Gives `work` the address and length of `host`, which lives until that is done.
    fn transfer(
        &self,
        host: Bound<'_, PyArray1<u8>>,
        work: impl FnOnce(&RawDevice, *mut u8, usize) -> gemmlab::Result<()> + Send + 'static,
    ) -> PyResult<()> {
        if !host.is_contiguous() {
            return Err(PyValueError::new_err("the bytes must be contiguous"));
        }
        let (py, start, length) = (host.py(), host.data().expose_provenance(), host.len());
        let host = host.unbind();
        // The array comes back, so that its reference is released at once, with the GIL.
        let copy = move |owned: &mut Owned| {
            work(&owned.device, std::ptr::with_exposed_provenance_mut(start), length).map(|()| host)
        };
        self.ask(py, copy).map(drop)
    }
}

#[pymethods]
impl Device {
    #[new]
    fn new(py: Python<'_>, simulated: bool) -> PyResult<Self> {
        let ((requests, queue), (reply, replies)) = (mpsc::channel::<Errand>(), mpsc::channel());
        let open = move || {
            if !simulated {
                let gpu = RawDevice::gpu()?;
                return gpu.ordinal().map(|ordinal| (gpu, Some(ordinal)));
            }
            // The global pool's threads would be missing in a forked process.
            std::mem::forget(rayon::ThreadPoolBuilder::new().use_current_thread().build());
            Ok((RawDevice::simulator(), None))
        };
        check_room_for_a_thread().map_err(to_python)?;
        thread::Builder::new().name("gemmlab device".into()).spawn(move || match open() {
            Ok((device, ordinal)) => {
                reply.send(Ok((device.engine().name().to_owned(), ordinal))).ok();
                // The queue ends only as Python exits, when it is too late to call the driver.
                let mut owned = ManuallyDrop::new(Owned { allocations: HashMap::new(), device });
                queue.into_iter().for_each(|request| request(&mut owned));
            }
            Err(error) => drop(reply.send(Err(error))),
        })?;
        let (name, ordinal) = wait(py, replies)?;
        Ok(Self { requests, process: process::id(), name, ordinal })
    }

    /// Whether a driver is installed. Finding out does not start it.
    #[staticmethod]
    fn has_driver() -> bool {
        RawDevice::has_driver()
    }

    fn allocate(&self, py: Python<'_>, bytes: usize) -> PyResult<Memory> {
        let requests = self.requests.clone();
        self.ask(py, move |owned| {
            // Each needs an address of its own.
            let allocation = owned.device.allocate(bytes.max(1))?;
            let address = allocation.address;
            owned.allocations.insert(address, allocation);
            Ok(Memory { address, requests })
        })
    }

    fn upload(&self, host: Bound<'_, PyArray1<u8>>, address: u64) -> PyResult<()> {
        self.transfer(host, move |device, start, length| {
            // SAFETY: these are the bytes of an array that `transfer` keeps alive.
            device.upload(unsafe { slice::from_raw_parts(start, length) }, address)
        })
    }

    fn download(&self, address: u64, host: Bound<'_, PyArray1<u8>>) -> PyResult<()> {
        self.transfer(host, move |device, start, length| {
            // SAFETY: as above, and Python reads them only once a download has finished.
            device.download(address, unsafe { slice::from_raw_parts_mut(start, length) })
        })
    }

    fn synchronize(&self, py: Python<'_>) -> PyResult<()> {
        self.ask(py, |owned| owned.device.synchronize())
    }

    fn free_idle(&self, py: Python<'_>) -> PyResult<()> {
        self.ask(py, |owned| {
            owned.device.free_idle();
            Ok(())
        })
    }

    /// As JSON.
    fn take_counts(&self, py: Python<'_>) -> PyResult<String> {
        self.ask(py, |owned| Ok(serde_json::json!(owned.device.take_counts()).to_string()))
    }

    fn matmul(
        &self,
        py: Python<'_>,
        a: RawStack,
        b: RawStack,
        c: RawStack,
        method: &Method,
    ) -> PyResult<(Vec<String>, ())> {
        let (stacks, input, kernel) = ([a, b, c].map(stack), method.input, method.kernel);
        self.compute(py, move |device| device.matmul(input, kernel, stacks.each_ref()))
    }

    fn solve(
        &self,
        py: Python<'_>,
        a: RawStack,
        b: RawStack,
        x: RawStack,
        limit: f64,
    ) -> PyResult<(Vec<String>, Doubts)> {
        let stacks = [a, b, x].map(stack);
        self.compute(py, move |device| device.solve(stacks.each_ref(), limit).map(doubts))
    }

    fn layer(
        &self,
        py: Python<'_>,
        w: RawStack,
        x: RawStack,
        bias: RawStack,
        y: RawStack,
        activation: &str,
    ) -> PyResult<(Vec<String>, ())> {
        let (matrices, activation) = ([w, x, bias, y].map(stack), activation_named(activation)?);
        self.compute(py, move |device| device.layer(matrices.each_ref(), activation))
    }
}
