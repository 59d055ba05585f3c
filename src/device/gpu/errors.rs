//! Turns the driver's error codes into messages that say what to do.

use std::env;
use std::ffi::{CStr, c_char};
use std::path::Path;

use cust::error::{CudaError, CudaResult};

use super::{driver, watchdog};
use crate::{Error, ErrorKind, Result};

pub const STUB: u32 = 34;
pub const PTX_TOO_NEW: u32 = 222;

/// Where WSL2 puts the `libcuda` that reaches the Windows driver.
const WSL_LIBRARIES: &str = "/usr/lib/wsl/lib";

/// The code behind a cust error that has just been returned.
pub fn code_of(error: CudaError) -> u32 {
    if error == CudaError::UnknownError { driver::LAST_ERROR.get() } else { error as u32 }
}

/// Such as `an illegal memory access was encountered (CUDA error 700)`.
pub fn describe(code: u32) -> String {
    let mut text: *const c_char = c"".as_ptr();
    // SAFETY: this forwarder always leaves a pointer to a static C string.
    let text = unsafe {
        driver::cuGetErrorString(code, &mut text);
        CStr::from_ptr(text)
    };
    format!("{} (CUDA error {code})", text.to_string_lossy())
}

pub fn loader_message(error: &libloading::Error) -> String {
    std::error::Error::source(error).map_or_else(|| error.to_string(), ToString::to_string)
}

/// Why the driver gave no device. A driver that fails is a `System` error, and not a missing GPU.
pub fn no_gpu(error: CudaError) -> Error {
    let code = code_of(error);
    if watchdog::exceeded().is_some() {
        return failure(code, "start");
    }
    let (message, help) = match (&*driver::LIBRARY, code) {
        (Err(_), _) => (
            "no NVIDIA driver was found".to_owned(),
            "on Colab choose Runtime > Change runtime type > GPU; on a cluster ask Slurm for a GPU node",
        ),
        (_, 100) => (
            "the NVIDIA driver sees no GPU".to_owned(),
            "check CUDA_VISIBLE_DEVICES; on a cluster ask for a GPU, as with --gres=gpu:1",
        ),
        (_, STUB) => (
            "libcuda.so.1 is the toolkit's stub, not a driver".to_owned(),
            "remove the `stubs` folder from LD_LIBRARY_PATH",
        ),
        _ => (
            format!("the NVIDIA driver did not start: {}", describe(code)),
            "check the output of `nvidia-smi`",
        ),
    };
    // `sudo` and containers drop the variable, but keep the folder.
    let under_wsl = env::var_os("WSL_DISTRO_NAME").is_some() || Path::new(WSL_LIBRARIES).is_dir();
    let help = match &*driver::LIBRARY {
        _ if !under_wsl || code == STUB => help.to_owned(),
        Err(_) => format!(
            "under WSL2, install NVIDIA's driver in Windows and none in Linux; it provides {WSL_LIBRARIES}/libcuda.so.1"
        ),
        Ok(_) => format!(
            "under WSL2, a Linux driver's libcuda can hide the correct one: run `export LD_LIBRARY_PATH={WSL_LIBRARIES}:$LD_LIBRARY_PATH`, and remove that driver's packages; otherwise, {help}"
        ),
    };
    let kind = if matches!(code, 100 | STUB) { ErrorKind::NoGpu } else { ErrorKind::System };
    let cause = driver::LIBRARY.as_ref().err().map(|why| format!(" (the loader says: {why})"));
    Error::new(kind, message).with_help(help + &cause.unwrap_or_default())
}

pub fn failure(code: u32, action: &str) -> Error {
    match code {
        2 => Error::new(
            ErrorKind::OutOfMemory,
            format!("the GPU has too little free memory to {action}"),
        ),
        701 => Error::unavailable(format!("this GPU cannot {action}: {}", describe(code))),
        702 if let Some(limit) = watchdog::exceeded() => {
            let message = format!("a kernel was still running after {} s", limit.as_secs());
            Error::new(ErrorKind::Timeout, message).with_help(
                "it occupies the GPU until this process ends. `gemmlab verify --kernels tuned` \
                 finds which kernel hangs, and with --device sim it finds why",
            )
        }
        702 => Error::new(ErrorKind::Timeout, "the display's watchdog stopped the kernel")
            .with_help("choose a smaller size"),
        700 | 710 | 714..=719 => {
            Error::new(ErrorKind::Fault, format!("the kernel faulted: {}", describe(code)))
                .with_help("run `gemmlab verify --device sim` to find the line that caused it")
        }
        _ => Error::system(format!("the driver could not {action}: {}", describe(code))),
    }
}

/// For the code that one of the functions of `driver` has just returned.
pub fn check(code: u32, action: &str) -> Result<()> {
    if code == 0 { Ok(()) } else { Err(failure(driver::LAST_ERROR.get(), action)) }
}

pub trait Explain<T> {
    /// `action` completes "the driver could not ...".
    fn trying_to(self, action: &str) -> Result<T>;
}

impl<T> Explain<T> for CudaResult<T> {
    fn trying_to(self, action: &str) -> Result<T> {
        self.map_err(|error| failure(code_of(error), action))
    }
}
