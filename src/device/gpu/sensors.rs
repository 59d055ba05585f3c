//! The GPU's clock and power draw, from NVML, which comes with the driver.

use std::cell::Cell;
use std::env;
use std::ffi::{c_char, c_void};
use std::mem::ManuallyDrop;
use std::ptr;
use std::time::{Duration, Instant};

use libloading::Library;

use super::driver;
use crate::device::Reading;

// From nvml.h.
const CLOCK_SM: u32 = 1;
const BUS_ID_BYTES: usize = 32;
/// The GPU idles during a reading, and the sensors change no faster than this.
const PERIOD: Duration = Duration::from_millis(10);

type Handle = *mut c_void;

pub struct Sensors {
    /// Never closed, since NVML may have started threads.
    library: ManuallyDrop<Library>,
    device: Handle,
    latest: Cell<Option<(Instant, Reading)>>,
}

impl Sensors {
    /// NVML numbers GPUs in its own way, so this finds CUDA's `device` by its place on the bus.
    pub fn open(device: i32) -> Option<Self> {
        type Init = unsafe extern "C" fn() -> u32;
        type Find = unsafe extern "C" fn(*const c_char, *mut Handle) -> u32;
        let path = env::var_os("GEMMLAB_LIBNVML").unwrap_or_else(|| "libnvidia-ml.so.1".into());
        let (mut bus_id, mut handle) = ([0; BUS_ID_BYTES], ptr::null_mut());
        // SAFETY: the signatures are those in nvml.h, and the driver ends `bus_id` with a NUL.
        unsafe {
            let library = ManuallyDrop::new(Library::new(path).ok()?);
            let init = *library.get::<Init>("nvmlInit_v2").ok()?;
            let find = *library.get::<Find>("nvmlDeviceGetHandleByPciBusId_v2").ok()?;
            let found =
                driver::cuDeviceGetPCIBusId(bus_id.as_mut_ptr(), BUS_ID_BYTES as i32, device) == 0
                    && init() == 0
                    && find(bus_id.as_ptr(), &mut handle) == 0;
            found.then(|| Self { library, device: handle, latest: Cell::new(None) })
        }
    }

    pub fn read(&self) -> Reading {
        type Clock = unsafe extern "C" fn(Handle, u32, *mut u32) -> u32;
        type Power = unsafe extern "C" fn(Handle, *mut u32) -> u32;
        if let Some((_, reading)) = self.latest.get().filter(|(when, _)| when.elapsed() < PERIOD) {
            return reading;
        }
        let (mut mhz, mut milliwatts) = (0, 0);
        // SAFETY: the signatures are those in nvml.h, and the handle is live.
        let (has_clock, has_power) = unsafe {
            let clock = self.library.get::<Clock>("nvmlDeviceGetClockInfo");
            let power = self.library.get::<Power>("nvmlDeviceGetPowerUsage");
            (
                clock.is_ok_and(|read| read(self.device, CLOCK_SM, &mut mhz) == 0),
                power.is_ok_and(|read| read(self.device, &mut milliwatts) == 0),
            )
        };
        let reading = Reading {
            clock_mhz: has_clock.then_some(mhz.into()),
            power_w: has_power.then_some(f64::from(milliwatts) / 1e3),
        };
        self.latest.set(Some((Instant::now(), reading)));
        reading
    }
}
