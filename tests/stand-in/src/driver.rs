//! The driver API, as far as gemmlab uses it. Handles are small numbers.

use std::ffi::{CStr, c_char, c_void};
use std::slice;

use crate::rehearsal;
use crate::sim::{self, FindingKind, Module, Options, Program};
use crate::state::*;
use crate::types::launch::{Dim3, Launch};
use crate::types::tensor_map::{Axis, TensorMap};

const OUT_OF_MEMORY: u32 = 2;
const NO_BINARY_FOR_GPU: u32 = 209;
const INVALID_PTX: u32 = 218;
const UNSUPPORTED_PTX_VERSION: u32 = 222;
const INVALID_HANDLE: u32 = 400;
const ILLEGAL_ADDRESS: u32 = 700;
const NOT_SUPPORTED: u32 = 801;
/// From CUDA 12, and unknown to cust.
const INVALID_CLUSTER_SIZE: u32 = 912;

/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;

const L2_BYTES: i32 = 4096;
const BUS_BITS: i32 = 5120;
const KERNEL_MS: f32 = 80.0;
const SLOW_KERNEL_MS: f32 = 2000.0;
const COPY_MS: f32 = 10.0;
const FILL_MS: f32 = 7.0;

#[repr(C)]
pub struct LaunchConfig {
    grid: [u32; 3],
    block: [u32; 3],
    shared: u32,
    stream: usize,
    attributes: *const [u64; 9],
    count: u32,
}

macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unsafe_op_in_unsafe_fn)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> u32 $body
    )*};
}
pub(crate) use export;

unsafe fn answer<T>(place: *mut T, value: T) -> Status {
    unsafe { place.write(value) };
    Ok(())
}

fn cuda_version() -> u32 {
    setting("CUDA").unwrap_or(13_000)
}

/// CUDA 12.2 loads PTX 8.2 and 13.0 loads 9.0.
fn newest_ptx() -> (u32, u32) {
    (cuda_version() / 1000 - 4, cuda_version() % 1000 / 10)
}

export! {
    fn cuInit(_flags: u32) {
        let code = setting("INIT").unwrap_or(if cards().is_empty() { 100 } else { 0 });
        STATE.lock().unwrap().initialized = code == 0;
        code
    }
    fn cuDriverGetVersion(version: *mut u32) {
        version.write(cuda_version());
        0
    }
    fn cuGetErrorString(code: u32, text: *mut *const c_char) {
        let known = match code {
            100 => c"no CUDA-capable device is detected",
            INVALID_PTX => c"a PTX JIT compilation failed",
            ILLEGAL_ADDRESS => c"an illegal memory access was encountered",
            803 => c"system has unsupported display driver / cuda driver combination",
            _ => {
                text.write(std::ptr::null());
                return INVALID_VALUE;
            }
        };
        text.write(known.as_ptr());
        0
    }

    fn cuDeviceGetCount(count: *mut i32) { initialized(|| answer(count, cards().len() as i32)) }
    fn cuDeviceGet(device: *mut i32, ordinal: i32) { initialized(|| if (ordinal as usize) < cards().len() { answer(device, ordinal) } else { Err(101) }) }
    fn cuDeviceTotalMem_v2(bytes: *mut u64, _device: i32) { initialized(|| answer(bytes, capacity())) }
    fn cuDeviceGetName(name: *mut u8, length: i32, device: i32) {
        let text = format!("Stand-in {}{}\0", cards()[device as usize].name, if is_mig_slice() { " MIG 1g.5gb" } else { "" });
        name.copy_from(text.as_ptr(), text.len().min(length as usize));
        0
    }
    fn cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32) {
        let card = cards()[device as usize];
        initialized(|| match attribute {
            16 => answer(value, card.multiprocessors as i32),
            36 => answer(value, (card.dram_gb_per_s * 4e6 / f64::from(BUS_BITS)) as i32),
            37 => answer(value, if is_mig_slice() { BUS_BITS / 8 } else { BUS_BITS }),
            38 => answer(value, L2_BYTES),
            75 => answer(value, card.sm as i32 / 10),
            76 => answer(value, card.sm as i32 % 10),
            _ => Err(INVALID_VALUE),
        })
    }
    fn cuDevicePrimaryCtxRetain(context: *mut usize, device: i32) {
        DEVICE.store(device as usize, std::sync::atomic::Ordering::Relaxed);
        initialized(|| answer(context, 1))
    }
    fn cuDeviceGetPCIBusId(id: *mut u8, length: i32, device: i32) {
        let text = crate::nvml::bus_id(device as usize) + "\0";
        id.copy_from(text.as_ptr(), text.len().min(length as usize));
        0
    }
    fn cuDevicePrimaryCtxRelease_v2(_device: i32) {
        STATE.lock().unwrap().block_if_hung();
        0
    }
    fn cuDevicePrimaryCtxSetFlags_v2(_device: i32, _flags: u32) { 0 }
    fn cuCtxSetCurrent(context: usize) {
        HAS_CONTEXT.set(context != 0);
        0
    }
    fn cuCtxGetDevice(device: *mut i32) {
        in_context(|_| answer(device, DEVICE.load(std::sync::atomic::Ordering::Relaxed) as i32))
    }
    fn cuCtxSynchronize() { in_context(|state| state.wait().map(|()| state.order.wait_for_all())) }

    fn cuMemGetInfo_v2(free: *mut u64, total: *mut u64) {
        in_context(|state| answer(free, capacity() - state.memory.used_bytes()).and(answer(total, capacity())))
    }
    fn cuMemAlloc_v2(address: *mut u64, bytes: usize) {
        log("allocate");
        in_context(|state| match bytes {
            0 => Err(INVALID_VALUE),
            _ => {
                let start = state.memory.allocate("a buffer", bytes).map_err(|_| OUT_OF_MEMORY)?;
                state.order.allocate(start, bytes);
                answer(address, start)
            }
        })
    }
    fn cuMemFree_v2(address: u64) {
        log("free");
        in_context(|state| {
            state.block_if_hung();
            state.order.free(address);
            state.memory.free(address);
            Ok(())
        })
    }
    fn cuMemcpyHtoD_v2(to: u64, from: *const u8, bytes: usize) {
        in_context(|state| {
            state.wait()?;
            // From pageable memory, the call may return before the data has arrived.
            state.order.enqueue(LEGACY, [to])?;
            state.spend(LEGACY, COPY_MS, "upload");
            state.memory.write(to, slice::from_raw_parts(from, bytes)).map_err(|_| INVALID_VALUE)
        })
    }
    fn cuMemcpyDtoH_v2(to: *mut u8, from: u64, bytes: usize) {
        in_context(|state| {
            state.wait()?;
            state.order.enqueue(LEGACY, [from])?;
            state.order.wait_for_stream(LEGACY);
            state.spend(LEGACY, COPY_MS, "download");
            to.copy_from(state.memory.read(from, bytes).map_err(|_| INVALID_VALUE)?.as_ptr(), bytes);
            Ok(())
        })
    }
    fn cuMemsetD8_v2(to: u64, value: u8, count: usize) { cuMemsetD8Async(to, value, count, LEGACY) }
    fn cuMemsetD8Async(to: u64, value: u8, count: usize, stream: usize) {
        in_context(|state| {
            state.order.enqueue(stream, [to])?;
            state.spend(stream, FILL_MS, &format!("fill {}x L2", count / L2_BYTES as usize));
            state.memory.write(to, &vec![value; count]).map_err(|_| INVALID_VALUE)
        })
    }

    fn cuModuleLoadDataEx(handle: *mut usize, image: *const c_char, options: u32, keys: *const u32, values: *const *mut c_void) {
        in_context(|state| {
            if CStr::from_ptr(image).to_bytes().starts_with(b"\x7fELF") {
                log("cubin");
                return Err(NO_BINARY_FOR_GPU);
            }
            let text = CStr::from_ptr(image).to_str().map_err(|_| INVALID_PTX)?;
            let module = Module::parse(text).map_err(|_| INVALID_PTX)?;
            if module.version > newest_ptx() {
                return Err(UNSUPPORTED_PTX_VERSION);
            }
            if !module.target.runs_on(card().sm) || module.kernel_names().any(|name| injected("reject", name)) {
                let option = |key| (0..options as usize).find(|&index| *keys.add(index) == key).map(|index| *values.add(index));
                if let (Some(log), Some(size)) = (option(5), option(6)) {
                    let text = b"ptxas fatal: the stand-in was told to say so\0";
                    log.cast::<u8>().copy_from(text.as_ptr(), text.len().min(size.addr()));
                }
                return Err(INVALID_PTX);
            }
            state.modules.push(Some(text.to_owned()));
            answer(handle, state.modules.len())
        })
    }
    fn cuModuleUnload(module: usize) { in_context(|state| state.modules[module - 1].take().map(drop).ok_or(INVALID_HANDLE)) }
    fn cuModuleGetFunction(handle: *mut usize, module: usize, name: *const c_char) {
        in_context(|state| {
            let name = CStr::from_ptr(name).to_string_lossy();
            if let Some(index) = state.functions.iter().position(|(owner, function)| *owner == module && function.name == name) {
                return answer(handle, index + 1);
            }
            let text = state.modules[module - 1].as_ref().ok_or(INVALID_HANDLE)?;
            let program = Module::parse(text).and_then(|module| Program::new(&module, &name)).map_err(|_| 500_u32)?;
            state.functions.push((module, Function { name: name.into_owned(), program, shared_opt_in: false }));
            answer(handle, state.functions.len())
        })
    }
    fn cuFuncSetAttribute(function: usize, attribute: u32, value: u32) {
        in_context(|state| {
            state.functions[function - 1].1.shared_opt_in = true;
            (attribute == 8 && u64::from(value) <= 1024 * card().shared_kb_per_block).then_some(()).ok_or(INVALID_VALUE)
        })
    }
    fn cuLaunchKernel(function: usize, x: u32, y: u32, z: u32, threads_x: u32, threads_y: u32, threads_z: u32, shared: u32, stream: usize, parameters: *const *const u8, _extra: usize) {
        in_context(|state| {
            let declared = state.functions[function - 1].1.program.parameters.iter().enumerate();
            // cuda.h aligns a CUtensorMap, so a pointer to one must be aligned too.
            let is_misplaced_map = |(index, parameter): (usize, &sim::Parameter)| {
                parameter.bytes == TensorMap::BYTES && !((*parameters.add(index)).addr() as u64).is_multiple_of(TensorMap::ALIGNMENT)
            };
            if declared.clone().any(is_misplaced_map) {
                return Err(INVALID_VALUE);
            }
            let arguments: Vec<_> = declared.map(|(index, parameter)| slice::from_raw_parts(*parameters.add(index), parameter.bytes).to_vec()).collect();
            let shape = Launch { grid: Dim3([x, y, z]), block: Dim3([threads_x, threads_y, threads_z]), dynamic_shared_bytes: shared };
            launch(state, function, shape, arguments, stream)
        })
    }
    fn cuLaunchKernelEx(config: *const LaunchConfig, function: usize, parameters: *const *const u8, extra: usize) {
        let LaunchConfig { grid: [x, y, z], block: [threads_x, threads_y, threads_z], shared, stream, attributes, count } = config.read();
        // Programmatic dependent launch is the one attribute in use, and it needs Hopper.
        if card().sm < 90 || count != 1 || attributes.read()[..2] != [6, 1] {
            return INVALID_VALUE;
        }
        cuLaunchKernel(function, x, y, z, threads_x, threads_y, threads_z, shared, stream, parameters, extra)
    }
    fn cuTensorMapEncodeTiled(
        map: *mut [u8; TensorMap::BYTES], element: u32, rank: u32, address: u64, sizes: *const u64, strides: *const u64,
        box_sizes: *const u32, steps: *const u32, interleave: u32, swizzle: u32, promotion: u32, fill: u32
    ) {
        in_context(|_| {
            if card().sm < 90 || !(map.addr() as u64).is_multiple_of(TensorMap::ALIGNMENT) || promotion > 3 || (interleave, fill) != (0, 0) {
                return Err(INVALID_VALUE);
            }
            if rank as usize > TensorMap::MAX_RANK || slice::from_raw_parts(steps, rank as usize).iter().any(|&step| step != 1) {
                return Err(INVALID_VALUE);
            }
            // In the order of the enums in cuda.h.
            let element_bytes = *[1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4].get(element as usize).ok_or(INVALID_VALUE)?;
            let swizzle_bytes = *[0, 32, 64, 128].get(swizzle as usize).ok_or(INVALID_VALUE)?;
            let stride = |axis: usize| if axis == 0 { element_bytes } else { *strides.add(axis - 1) };
            let axes = (0..rank as usize).map(|axis| Axis { size: *sizes.add(axis), stride_bytes: stride(axis), box_size: (*box_sizes.add(axis)).into() });
            let described = TensorMap { address, axes: axes.collect(), swizzle_bytes, rounds_to_tf32: element == 11 };
            answer(map, described.encode().map_err(|_| INVALID_VALUE)?)
        })
    }

    fn cuStreamCreateWithPriority(stream: *mut usize, flags: u32, _priority: i32) {
        in_context(|state| {
            state.order.add_stream(flags & NON_BLOCKING != 0);
            state.streams.push(0.0);
            answer(stream, state.streams.len() - 1)
        })
    }
    fn cuLaunchHostFunc(stream: usize, function: HostFunction, data: usize) {
        in_context(|state| {
            if injected("reject", "host-function") {
                return Err(NOT_SUPPORTED);
            }
            state.spend(stream, 0.0, "host function");
            state.host_functions.push((function, data));
            Ok(())
        })
    }
    fn cuStreamSynchronize(stream: usize) { in_context(|state| state.wait().map(|()| state.order.wait_for_stream(stream))) }
    fn cuStreamQuery(stream: usize) { in_context(|state| state.poll().map(|()| state.order.wait_for_stream(stream))) }
    fn cuStreamDestroy_v2(_stream: usize) { 0 }
    fn cuEventCreate(event: *mut usize, _flags: u32) {
        in_context(|state| {
            state.events.push(None);
            answer(event, state.events.len())
        })
    }
    fn cuEventRecord(event: usize, stream: usize) {
        in_context(|state| {
            state.spend(stream, 0.0, "event");
            state.is_timing ^= true;
            state.order.enqueue(stream, [])?;
            state.events[event - 1] = Some((state.streams[stream], state.order.end_of(stream)));
            Ok(())
        })
    }
    fn cuEventSynchronize(event: usize) {
        in_context(|state| {
            state.wait()?;
            if let Some((_, work)) = &state.events[event - 1] {
                state.order.wait_for(work);
            }
            Ok(())
        })
    }
    fn cuEventElapsedTime(ms: *mut f32, start: usize, end: usize) {
        in_context(|state| {
            let time_of = |event: usize| state.events[event - 1].as_ref().map(|&(time, _)| time).ok_or(INVALID_HANDLE);
            answer(ms, (time_of(end)? - time_of(start)?) as f32)
        })
    }
    fn cuEventDestroy_v2(_event: usize) { 0 }
}

fn launch(
    state: &mut State,
    function: usize,
    shape: Launch,
    mut arguments: Vec<Vec<u8>>,
    stream: usize,
) -> Status {
    // Any word may be a pointer: those of a struct and of a tensor map too.
    let words = arguments.iter().flat_map(|argument| argument.as_chunks().0);
    state.order.enqueue(stream, words.map(|&word| u64::from_le_bytes(word)))?;
    let (module, Function { name, .. }) = &state.functions[function - 1];
    let ptx = state.modules[module - 1].as_ref().ok_or(INVALID_HANDLE)?;
    let name = name.clone();
    let told_to = |what| injected(what, &name);
    if told_to("crash") {
        std::process::abort();
    }
    if told_to("new-error") {
        return Err(INVALID_CLUSTER_SIZE);
    }
    if told_to("wrong") {
        // Takes one off k.
        arguments[2][0] = arguments[2][0].wrapping_sub(1);
    }
    if told_to("fault") {
        // Makes A a null pointer.
        arguments[4].fill(0);
    }

    if rehearsal::is_on() {
        let input = rehearsal::Element::of_kernel(ptx);
        if rehearsal::replaces(state, &name, input, &arguments, shape.grid.0)? {
            return state.launch(stream, KERNEL_MS, &name);
        }
    }

    let (_, Function { program, shared_opt_in, .. }) = &state.functions[function - 1];
    let options = Options { card: card(), shared_opt_in: *shared_opt_in, ..Options::default() };
    let outcome = sim::run(program, shape, &arguments, &mut state.memory, &options)
        .map_err(|_| INVALID_VALUE)?;
    // A card notices only some of what the simulator finds, and tells of it only later.
    for finding in outcome.findings {
        match finding.kind {
            FindingKind::Launch => return Err(INVALID_VALUE),
            FindingKind::OutOfBounds => state.fault = Some(ILLEGAL_ADDRESS),
            FindingKind::Misaligned => state.fault = Some(716),
            FindingKind::Assert => state.fault = Some(710),
            FindingKind::Timeout | FindingKind::Barrier => state.hung = true,
            _ => {}
        }
    }
    if told_to("scribble") {
        // Its own result is correct, but it then overwrites the start of A.
        let a = u64::from_le_bytes(arguments[4][..].try_into().unwrap());
        state.memory.write(a, &100_f32.to_le_bytes()).map_err(|_| INVALID_VALUE)?;
    }
    state.hung |= told_to("hang");
    state.launch(stream, if told_to("slow") { SLOW_KERNEL_MS } else { KERNEL_MS }, &name)
}
