//! Loads PTX on a GPU, and explains failures that the driver reports only as a code.

use std::ffi::{CStr, CString, c_void};
use std::ptr;

use cust::module::Module;

use super::driver;
use super::errors::{self, Explain};
use crate::device::{Code, GpuInfo};
use crate::types::Launch;
use crate::{Error, Result, sim};

// From cuda.h.
const JIT_ERROR_LOG_BUFFER: u32 = 5;
const JIT_ERROR_LOG_BUFFER_SIZE_BYTES: u32 = 6;
const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
const PROGRAMMATIC_STREAM_SERIALIZATION: u64 = 6;

pub struct Function {
    module: Module,
    name: String,
    /// Whether it waits for the previous kernel itself. See kernels/include/dependent_launch.cuh.
    starts_early: bool,
}

impl Function {
    pub fn load(gpu: &GpuInfo, source: &Code) -> Result<Self> {
        let parsed = sim::Module::parse(&source.ptx)?;
        let assembled = (!source.cubin.is_empty()).then(|| Module::from_cubin(source.cubin, &[]));
        // A driver may refuse another toolkit's machine code, and still compile its PTX.
        let loaded = assembled.filter(|module| module.is_ok());
        let module = loaded.unwrap_or_else(|| Module::from_ptx(&source.ptx, &[]));
        let module = module.map_err(|error| match errors::code_of(error) {
            errors::PTX_TOO_NEW => ptx_too_new(gpu, source, parsed.version),
            code @ (209 | 218 | 221) => {
                let message = format!(
                    "the driver rejects the PTX of {}: {}",
                    source.file,
                    errors::describe(code)
                );
                Error::unavailable(format!("{message}. {}", compiler_log(&source.ptx)))
            }
            code => errors::failure(code, "load the kernel"),
        })?;
        // A user's kernel may have that instruction and still not wait in every thread.
        let starts_early = !source.name.is_empty() && source.ptx.contains("griddepcontrol.wait");
        let function = Self { module, name: source.entry.clone(), starts_early };

        let shared = source.dynamic_shared_bytes;
        let handle = function.get()?.to_raw().cast();
        // SAFETY: the handle belongs to a loaded module.
        let allow = |bytes| unsafe {
            driver::cuFuncSetAttribute(handle, MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)
        };
        if shared > 0 && allow(shared as i32) != 0 {
            return Err(Error::unavailable(format!(
                "the {} cannot give a block {shared} bytes of dynamic shared memory",
                gpu.name
            )));
        }
        Ok(function)
    }

    /// Returns the driver's status.
    ///
    /// # Safety
    /// `stream` must be live, and `arguments` must point to values of the kernel's parameters.
    pub unsafe fn launch(
        &self,
        launch: Launch,
        stream: *mut c_void,
        arguments: *mut *mut c_void,
    ) -> Result<u32> {
        let (function, no_extra) = (self.get()?.to_raw().cast(), ptr::null_mut());
        let (grid @ [x, y, z], block @ [threads_x, threads_y, threads_z]) =
            (launch.grid.0, launch.block.0);
        let shared_bytes = launch.dynamic_shared_bytes;
        let attributes = &[PROGRAMMATIC_STREAM_SERIALIZATION, 1, 0, 0, 0, 0, 0, 0, 0];
        let config = driver::LaunchConfig {
            grid,
            block,
            shared_bytes,
            stream,
            attributes,
            attribute_count: 1,
        };
        // SAFETY: the caller's promises, and the driver copies all of this before it returns.
        Ok(unsafe {
            if self.starts_early {
                driver::cuLaunchKernelEx(&config, function, arguments, no_extra)
            } else {
                driver::cuLaunchKernel(
                    function,
                    x,
                    y,
                    z,
                    threads_x,
                    threads_y,
                    threads_z,
                    shared_bytes,
                    stream,
                    arguments,
                    no_extra,
                )
            }
        })
    }

    fn get(&self) -> Result<cust::function::Function<'_>> {
        self.module.get_function(&self.name).trying_to("find the kernel")
    }
}

fn ptx_too_new(gpu: &GpuInfo, source: &Code, (major, minor): (u32, u32)) -> Error {
    let (cuda, driver) = (
        &gpu.driver_cuda,
        gpu.driver.as_ref().map_or(String::new(), |version| format!("{version}, ")),
    );
    let message = format!(
        "this driver ({driver}CUDA {cuda}) cannot load PTX {major}.{minor}, which nvcc {} generated from {}",
        source.nvcc, source.file
    );
    Error::unavailable(message).with_help(format!("build with nvcc {cuda} or older (`scripts/install-nvcc.sh --version {cuda}`, then set NVCC), or pass --device sim"))
}

/// Loads `ptx` once more, this time with the log that cust cannot ask for.
fn compiler_log(ptx: &str) -> String {
    let Ok(image) = CString::new(ptx) else { return String::new() };
    let (mut log, mut module) = ([0_u8; 2048], ptr::null_mut());
    let mut keys = [JIT_ERROR_LOG_BUFFER, JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), ptr::without_provenance_mut::<c_void>(log.len())];
    // SAFETY: the image ends in a NUL, and the two options describe `log`, which outlives the call.
    unsafe {
        if driver::cuModuleLoadDataEx(
            &mut module,
            image.as_ptr().cast(),
            2,
            keys.as_mut_ptr(),
            values.as_mut_ptr(),
        ) == 0
        {
            driver::cuModuleUnload(module);
        }
    }
    CStr::from_bytes_until_nul(&log)
        .map_or(String::new(), |text| text.to_string_lossy().trim().to_owned())
}
