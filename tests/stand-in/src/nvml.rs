//! NVML's clock and power sensors.

use std::ffi::{CStr, c_char};

use crate::driver::export;
use crate::state::STATE;

const INVALID_ARGUMENT: u32 = 2;
const NOT_FOUND: u32 = 6;
const CLOCK_SM: u32 = 1;

pub fn bus_id(device: usize) -> String {
    format!("0000:{:02x}:00.0", 0x3b + device)
}

export! {
    fn nvmlInit_v2() { 0 }
    fn nvmlDeviceGetHandleByPciBusId_v2(id: *const c_char, handle: *mut usize) {
        let Some(device) = (0..8).find(|&device| CStr::from_ptr(id).to_str() == Ok(&bus_id(device))) else {
            return NOT_FOUND;
        };
        handle.write(device + 1);
        0
    }
    fn nvmlDeviceGetClockInfo(_handle: usize, kind: u32, mhz: *mut u32) {
        mhz.write((1500.0 / STATE.lock().unwrap().slowdown) as u32);
        if kind == CLOCK_SM { 0 } else { INVALID_ARGUMENT }
    }
    fn nvmlDeviceGetPowerUsage(handle: usize, milliwatts: *mut u32) {
        milliwatts.write(300_000 * handle as u32);
        0
    }
}
