//! Lets cust build with no CUDA toolkit and start with no driver.
//!
//! As published, cust's build panics without a toolkit, and its programs do not start without
//! `libcuda.so.1`. Three things together lift that:
//!
//! 1. This file defines the `cu*` functions that cust calls. Each opens the real driver on first
//!    use and forwards to it, or reports "no device".
//! 2. `vendor/find_cuda_helper` replaces the toolkit search with nothing.
//! 3. `cargo package` drops that patch. There, `.cargo/config.toml` satisfies the real search, and
//!    build.rs makes an empty `libcuda.a` for the `-lcuda` that it asks for.
//!
//! A call to a cust function that needs another symbol fails to link: add the symbol below.

#![allow(non_snake_case)]

use std::cell::Cell;
use std::env;
use std::ffi::{c_char, c_void};
use std::sync::{LazyLock, OnceLock};

use libloading::Library;

use super::watchdog;

const NO_DEVICE: u32 = 100;
const NOT_FOUND: u32 = 500;
const LAUNCH_TIMEOUT: u32 = 702;
const UNKNOWN: u32 = 999;

/// The driver library, or the loader's error message.
pub static LIBRARY: LazyLock<Result<Library, String>> = LazyLock::new(|| {
    let path = env::var_os("GEMMLAB_LIBCUDA").unwrap_or_else(|| "libcuda.so.1".into());
    // SAFETY: the driver's initialisers have no preconditions.
    unsafe { Library::new(path) }.map_err(|error| super::errors::loader_message(&error))
});

thread_local! {
    /// The last failure as the driver gave it. cust knows CUDA 11.4's codes only, and not all those.
    pub static LAST_ERROR: Cell<u32> = const { Cell::new(0) };
}

/// cust reads the code as a Rust enum, so one that the enum lacks would be undefined behaviour.
fn for_cust(code: u32) -> u32 {
    if code != 0 {
        LAST_ERROR.set(code);
    }
    let known = matches!(code, 0..=8 | 34 | 100..=102 | 200..=202 | 205..=224 | 300..=304 | 400 | 401 | 500 | 600 | 700..=705 | 708..=720 | 800..=809);
    if known { code } else { UNKNOWN }
}

/// Calls the driver's function of this name.
macro_rules! call {
    ($name:ident($($argument:ident: $type:ty),*)) => {{
        type Function = unsafe extern "C" fn($($type),*) -> u32;
        static FUNCTION: OnceLock<Result<Function, u32>> = OnceLock::new();
        let function = FUNCTION.get_or_init(|| {
            let library = LIBRARY.as_ref().map_err(|_| NO_DEVICE)?;
            // SAFETY: the signature is the one in cuda.h, and the library is never closed.
            unsafe { library.get::<Function>(stringify!($name)) }.map(|symbol| *symbol).map_err(|_| NOT_FOUND)
        });
        // SAFETY: the forwarder's caller keeps the driver function's own contract.
        function.map_or_else(|code| code, |function| unsafe { function($($argument),*) })
    }};
}

/// `before` runs ahead of each of these functions.
macro_rules! forward {
    (before: $before:expr; $($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> u32 {
            $before;
            for_cust(match watchdog::exceeded() {
                Some(_) => LAUNCH_TIMEOUT,
                None => call!($name($($argument: $type),*)),
            })
        }
    )*};
}

/// A context, module, function, stream or event.
type Handle = *mut c_void;

/// cuda.h's `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub stream: Handle,
    /// Each is a `CUlaunchAttribute`: its number, and a value of 64 bytes.
    pub attributes: *const [u64; 9],
    pub attribute_count: u32,
}

forward! {
    before: {};
    cuInit(flags: u32);
    cuDriverGetVersion(version: *mut i32);

    cuDeviceGetCount(count: *mut i32);
    cuDeviceGet(device: *mut i32, ordinal: i32);
    cuDeviceGetName(name: *mut c_char, length: i32, device: i32);
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    cuDeviceGetPCIBusId(id: *mut c_char, length: i32, device: i32);
    cuDeviceTotalMem_v2(bytes: *mut usize, device: i32);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    cuDevicePrimaryCtxSetFlags_v2(device: i32, flags: u32);
    cuCtxSetCurrent(context: Handle);
    cuCtxGetDevice(device: *mut i32);

    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemsetD8_v2(to: u64, value: u8, count: usize);
    cuMemsetD8Async(to: u64, value: u8, count: usize, stream: Handle);

    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuFuncSetAttribute(function: Handle, attribute: u32, value: i32);
    cuTensorMapEncodeTiled(
        map: *mut u8, element: u32, rank: u32, address: u64, sizes: *const u64, strides: *const u64,
        box_sizes: *const u32, steps: *const u32, interleave: u32, swizzle: u32, promotion: u32, fill: u32
    );

    cuStreamCreateWithPriority(stream: *mut Handle, flags: u32, priority: i32);
    cuLaunchHostFunc(stream: Handle, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void);
    cuStreamQuery(stream: Handle);
    cuEventCreate(event: *mut Handle, flags: u32);
    cuEventRecord(event: Handle, stream: Handle);
    cuEventElapsedTime(milliseconds: *mut f32, start: Handle, end: Handle);
    cuEventDestroy_v2(event: Handle);
}

// These can wait for the GPU.
forward! {
    before: watchdog::wait();
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuCtxSynchronize();
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemcpyHtoD_v2(to: u64, from: *const c_void, bytes: usize);
    cuMemcpyDtoH_v2(to: *mut c_void, from: u64, bytes: usize);
    cuModuleLoadDataEx(module: *mut Handle, image: *const c_void, options: u32, keys: *mut u32, values: *mut *mut c_void);
    cuModuleUnload(module: Handle);
    cuStreamSynchronize(stream: Handle);
    cuStreamDestroy_v2(stream: Handle);
    cuEventSynchronize(event: Handle);
}

forward! {
    before: watchdog::count_launch();
    cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32, block_z: u32,
        shared_bytes: u32, stream: Handle, parameters: *mut *mut c_void, extra: *mut *mut c_void
    );
    cuLaunchKernelEx(config: *const LaunchConfig, function: Handle, parameters: *mut *mut c_void, extra: *mut *mut c_void);
}

/// Never fails, because cust's `Display` for its errors panics if this does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuGetErrorString(code: u32, text: *mut *const c_char) -> u32 {
    if call!(cuGetErrorString(code: u32, text: *mut *const c_char)) != 0 {
        let fallback = if LIBRARY.is_ok() {
            c"an error that the driver has no name for"
        } else {
            c"no NVIDIA driver is installed"
        };
        // SAFETY: the caller passes a place for one pointer.
        unsafe { text.write(fallback.as_ptr()) };
    }
    0
}
