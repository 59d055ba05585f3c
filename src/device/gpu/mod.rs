//! A real GPU, through cust.

mod cublas;
#[rustfmt::skip]
#[allow(warnings, clippy::all, clippy::undocumented_unsafe_blocks)]
mod cublas_bindings;
mod cublas_search;
mod driver;
mod errors;
mod flush;
mod gate;
mod module;
mod sensors;
mod tensor_map;
mod watchdog;

use std::cell::OnceCell;
use std::env;
use std::ffi::c_void;
use std::process::Command;
use std::time::Duration;

use cust::context::CurrentContext;
use cust::device::DeviceAttribute;
use cust::error::CudaResult;
use cust::prelude::{Context, CudaFlags, DeviceBuffer, Event, EventFlags, Stream, StreamFlags};

use self::cublas::Cublas;
pub use self::cublas_search::find_cublas;
use self::errors::Explain;
use self::flush::Flush;
use self::gate::Gate;
use self::module::Function;
use self::sensors::Sensors;
use super::{Code, Device, GPU_INDEX, GpuInfo, Reading, TimeLimit};
use crate::types::{Launch, TensorMap};
use crate::{Error, Precision, Result, Shape};

/// The first GPU that `CUDA_VISIBLE_DEVICES` leaves visible, or the one of them, counting from 0, that
/// `GEMMLAB_GPU_INDEX` names.
///
/// After a kernel has faulted or hung, every further call from the same process fails.
pub struct Gpu {
    info: GpuInfo,
    cublas: OnceCell<Result<Cublas>>,
    l2_bytes: usize,
    /// Made for the first timing.
    flush: OnceCell<Flush>,
    sensors: OnceCell<Option<Sensors>>,
    device: cust::device::Device,
    gate: Gate,
    stream: Stream,
    /// The handle of that stream, or of the caller's own.
    launch_stream: usize,
    // Last, so that it outlives everything made in it.
    _context: Context,
}

impl Gpu {
    /// Fails with [`ErrorKind::NoGpu`](crate::ErrorKind::NoGpu), and the reason, where there is none.
    pub fn open() -> Result<Self> {
        let count = cust::init(CudaFlags::empty())
            .and_then(|()| cust::device::Device::num_devices())
            .map_err(errors::no_gpu)?;
        let index = Self::chosen_index()?;
        if index >= count.max(1) as usize {
            let message = format!(
                "there is no GPU {index}: GPUs are numbered from 0 to {}",
                count.max(1) - 1
            );
            return Err(Error::usage(message)
                .with_help("choose one that `gemmlab doctor` lists, with --gpu-index"));
        }
        Self::on(cust::device::Device::get_device(index as u32).map_err(errors::no_gpu)?)
    }

    /// The GPU of the calling thread's context.
    pub(crate) fn current() -> Result<Self> {
        Self::on(CurrentContext::get_device().trying_to("find the current context")?)
    }

    /// Puts all later launches on `stream`, which must outlive this.
    pub(crate) fn launch_on(&mut self, stream: &Stream) {
        self.launch_stream = stream.as_inner().expose_provenance();
    }

    fn on(device: cust::device::Device) -> Result<Self> {
        let start = || -> CudaResult<Self> {
            let context = Context::new(device)?;
            let info = describe(device, driver_version())?;
            let l2_bytes = device.get_attribute(DeviceAttribute::L2CacheSize)? as usize;
            let stream = Stream::new(StreamFlags::DEFAULT, None)?;
            Ok(Self {
                info,
                cublas: OnceCell::new(),
                l2_bytes,
                flush: OnceCell::new(),
                sensors: OnceCell::new(),
                device,
                gate: Gate::default(),
                launch_stream: stream.as_inner().expose_provenance(),
                stream,
                _context: context,
            })
        };
        start().trying_to("start").map_err(|error| {
            error
                .with_help("check the output of `nvidia-smi`: another program may be using the GPU")
        })
    }

    pub(crate) fn chosen_index() -> Result<usize> {
        let Some(text) = env::var_os(GPU_INDEX).filter(|text| !text.is_empty()) else {
            return Ok(0);
        };
        text.to_string_lossy().trim().parse().map_err(|_| {
            Error::usage(format!("{GPU_INDEX} is {text:?}, which is not a number"))
                .with_help("choose one that `gemmlab doctor` lists, with --gpu-index")
        })
    }

    /// Every visible GPU.
    pub(crate) fn all() -> Vec<GpuInfo> {
        let devices = cust::init(CudaFlags::empty()).and_then(|()| cust::device::Device::devices());
        let driver = devices.is_ok().then(driver_version).flatten();
        let described = |device: CudaResult<_>| describe(device.ok()?, driver.clone()).ok();
        devices.into_iter().flatten().map_while(described).collect()
    }

    pub(crate) fn has_driver() -> bool {
        driver::LIBRARY.is_ok()
    }

    pub(crate) fn driver_is_stub() -> bool {
        cust::init(CudaFlags::empty()).is_err_and(|error| errors::code_of(error) == errors::STUB)
    }

    /// Such as `NVIDIA L4`.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    pub(crate) fn info(&self) -> &GpuInfo {
        &self.info
    }

    pub(crate) fn cublas(&self) -> Result<&Cublas> {
        self.cublas
            .get_or_init(|| Cublas::open(&self.info, &self.stream))
            .as_ref()
            .map_err(Clone::clone)
    }

    pub(crate) fn check_fit(&self, shape: Shape, batch: usize, precision: Precision) -> Result<()> {
        if shape.bytes(precision).saturating_mul(batch as u64) > self.free_bytes()? {
            Err(self.out_of_memory(shape, batch, precision))
        } else {
            Ok(())
        }
    }

    pub(crate) fn out_of_memory(&self, shape: Shape, batch: usize, precision: Precision) -> Error {
        let needed = |shape: Shape| shape.bytes(precision).saturating_mul(batch as u64);
        self.free_bytes()
            .map_or_else(|error| error, |free| shape.does_not_fit("GPU memory", needed, free))
    }

    fn free_bytes(&self) -> Result<u64> {
        Ok(cust::memory::mem_get_info().trying_to("measure free memory")?.0 as u64)
    }

    /// Times what `enqueue` puts on the stream, with events, starting from a cold L2. The GPU starts
    /// once all of it is enqueued, or at its first copy to or from the host.
    pub(crate) fn time(&self, enqueue: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let event = || Event::new(EventFlags::DEFAULT).trying_to("create an event");
        let (start, stop) = (event()?, event()?);
        let flush = match self.flush.get() {
            Some(flush) => flush,
            None => Flush::new(self).map(|flush| self.flush.get_or_init(|| flush))?,
        };
        self.gate.hold(&self.stream, || {
            flush.enqueue(self)?;
            start.record(&self.stream).trying_to("record an event")?;
            enqueue()?;
            stop.record(&self.stream).trying_to("wait for the kernel")
        })?;
        stop.synchronize().and_then(|()| stop.elapsed(&start)).trying_to("wait for the kernel")
    }

    /// A warning if the latest timing may include launch overhead.
    pub(crate) fn timing_warning(&self) -> Option<String> {
        self.gate.warning().map(str::to_owned)
    }

    pub(crate) fn read_sensors(&self) -> Reading {
        let sensors = self.sensors.get_or_init(|| Sensors::open(self.device.as_raw()));
        sensors.as_ref().map_or_else(Reading::default, Sensors::read)
    }
}

/// Holds a kernel's argument. A tensor map must be 64-byte aligned, or 128 in CUDA 13's header.
#[repr(C, align(128))]
struct Aligned([u8; 128]);

fn aligned(argument: &[u8]) -> Vec<Aligned> {
    let pieces = argument.chunks(size_of::<Aligned>()).map(|bytes| {
        let mut piece = Aligned([0; _]);
        piece.0[..bytes.len()].copy_from_slice(bytes);
        piece
    });
    pieces.collect()
}

fn describe(device: cust::device::Device, driver: Option<String>) -> CudaResult<GpuInfo> {
    let attribute = |attribute| device.get_attribute(attribute).map(|value| value as u32);
    let cuda = cust::CudaApiVersion::get()?;
    let clock_khz = attribute(DeviceAttribute::MemoryClockRate).ok();
    let bus_bits = attribute(DeviceAttribute::GlobalMemoryBusWidth).ok();
    // Two transfers per cycle. A MIG slice reports its own part of the bus.
    let dram_gb_per_s =
        clock_khz.zip(bus_bits).map(|(khz, bits)| 2.0 * f64::from(khz) * f64::from(bits) / 8e6);
    Ok(GpuInfo {
        name: device.name()?,
        sm: 10 * attribute(DeviceAttribute::ComputeCapabilityMajor)?
            + attribute(DeviceAttribute::ComputeCapabilityMinor)?,
        multiprocessors: attribute(DeviceAttribute::MultiprocessorCount)?,
        memory_bytes: device.total_memory()? as u64,
        driver,
        driver_cuda: format!("{}.{}", cuda.major(), cuda.minor()),
        dram_gb_per_s: dram_gb_per_s.filter(|&rate| rate > 0.0),
    })
}

/// The driver API reports the CUDA release, but not the driver's own version number.
fn driver_version() -> Option<String> {
    let output = Command::new("nvidia-smi")
        .args(["--query-gpu=driver_version", "--format=csv,noheader"])
        .output()
        .ok()?;
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .next()
        .filter(|_| output.status.success())
        .map(|line| line.trim().to_owned())
}

impl Device for Gpu {
    type Buffer = DeviceBuffer<u8>;
    type Function = Function;

    fn sm(&self) -> u32 {
        self.info.sm
    }

    fn multiprocessors(&self) -> u32 {
        self.info.multiprocessors
    }

    fn allocate(&self, name: &str, bytes: usize) -> Result<Self::Buffer> {
        // SAFETY: any bytes are valid `u8`s.
        unsafe { DeviceBuffer::uninitialized(bytes) }.trying_to(&format!("allocate {name}"))
    }

    fn address(buffer: &Self::Buffer) -> u64 {
        buffer.as_device_ptr().as_raw()
    }

    fn copy_to_device(&self, from: &[u8], to: u64) -> Result<()> {
        self.gate.open();
        if from.is_empty() {
            return Ok(());
        }
        // SAFETY: the host's side is the slice, and the driver checks the device's.
        let code = unsafe { driver::cuMemcpyHtoD_v2(to, from.as_ptr().cast(), from.len()) };
        errors::check(code, "copy to the GPU")
    }

    fn copy_to_host(&self, from: u64, to: &mut [u8]) -> Result<()> {
        self.gate.open();
        self.stream.synchronize().trying_to("wait for the kernel")?;
        if to.is_empty() {
            return Ok(());
        }
        // SAFETY: as above.
        let code = unsafe { driver::cuMemcpyDtoH_v2(to.as_mut_ptr().cast(), from, to.len()) };
        errors::check(code, "copy from the GPU")
    }

    fn synchronize(&self) -> Result<()> {
        self.gate.open();
        // SAFETY: it has no preconditions.
        errors::check(unsafe { driver::cuCtxSynchronize() }, "wait for the kernel")
    }

    fn encode(&self, map: &TensorMap) -> Result<[u8; TensorMap::BYTES]> {
        tensor_map::encode(map)
    }

    fn load(&self, code: &Code) -> Result<Function> {
        Function::load(&self.info, code)
    }

    fn launch(&self, function: &Function, launch: Launch, arguments: &[Vec<u8>]) -> Result<()> {
        let arguments: Vec<_> = arguments.iter().map(|argument| aligned(argument)).collect();
        let mut pointers: Vec<_> = arguments
            .iter()
            .map(|argument| argument.as_ptr().cast_mut().cast::<c_void>())
            .collect();
        let stream = std::ptr::with_exposed_provenance_mut(self.launch_stream);
        // SAFETY: callers check the size of each argument against the kernel's parameters.
        match unsafe { function.launch(launch, stream, pointers.as_mut_ptr()) }? {
            1 => Err(errors::failure(701, "launch this block, grid and shared memory")),
            code => errors::check(code, "launch the kernel"),
        }
    }

    fn watch(&self, limit: TimeLimit) {
        watchdog::watch(self.stream.as_inner().cast(), limit);
    }
}
