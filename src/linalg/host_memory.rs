//! Allocations that fail with an error, where Rust's own would abort the process.

use ndarray::{Array2, ArrayView2};

use super::shapes::written;
use crate::cpu::granted_cpus;
use crate::cpu::workers::{BYTES_FOR_A_THREAD, available_threads, has_room_for};
use crate::{Error, Result};

pub fn zeros<T: bytemuck::Zeroable>(rows: usize, cols: usize) -> Result<Array2<T>> {
    let values = rows.checked_mul(cols).and_then(|count| bytemuck::try_zeroed_vec(count).ok());
    values
        .inspect(|values| prefer_huge_pages(values))
        .and_then(|values| Array2::from_shape_vec((rows, cols), values).ok())
        .ok_or_else(|| Error::out_of_memory(format_args!("a matrix of {}", written(&[rows, cols]))))
}

/// A large buffer takes longer to fault in, 4 KB at a time, than to fill.
pub fn prefer_huge_pages<T>(values: &[T]) {
    #[cfg(target_os = "linux")]
    if size_of_val(values) >= 4 << 20 {
        let start = values.as_ptr().cast::<u8>().cast_mut();
        let skipped = start.align_offset(1 << 21);
        let (start, bytes) = (start.wrapping_add(skipped).cast(), size_of_val(values) - skipped);
        // SAFETY: the range is within `values`, and this advice changes no byte of it.
        unsafe { rustix::mm::madvise(start, bytes, rustix::mm::Advice::LinuxHugepage) }.ok();
    }
    #[cfg(not(target_os = "linux"))]
    let _ = values;
}

/// A new matrix, stored row by row, of what `change` makes of each element.
pub fn mapped<T: Copy, U: bytemuck::Zeroable>(
    matrix: ArrayView2<'_, T>,
    mut change: impl FnMut(T) -> U,
) -> Result<Array2<U>> {
    let mut result = zeros(matrix.nrows(), matrix.ncols())?;
    result.zip_mut_with(&matrix, |to, &from| *to = change(from));
    Ok(result)
}

pub fn copied<T: Copy + bytemuck::Zeroable>(matrix: ArrayView2<'_, T>) -> Result<Array2<T>> {
    mapped(matrix, |value| value)
}

/// Fails unless there is room for the small buffers of an operation, which cannot report a failure
/// themselves. Call it once the matrices are allocated.
pub fn check_working_memory() -> Result<()> {
    check_room_for(available_threads() * BYTES_FOR_A_THREAD, "the operation's working space")
}

/// The same for the simulator, whose sanitizer keeps several bytes for each one of the matrices.
pub fn check_simulators_memory(matrix_bytes: usize) -> Result<()> {
    // It includes the arena that the allocator reserves for each thread.
    const BYTES_FOR_A_SIMULATING_THREAD: usize = 96 << 20;
    let bytes = 16 * matrix_bytes + granted_cpus() * BYTES_FOR_A_SIMULATING_THREAD;
    check_room_for(bytes, "the simulation")
}

/// Fails unless there is room to start a thread, which would abort if it got a stack and no more.
pub fn check_room_for_a_thread() -> Result<()> {
    check_room_for(BYTES_FOR_A_THREAD, "a thread")
}

fn check_room_for(bytes: usize, what: &str) -> Result<()> {
    has_room_for(bytes).then_some(()).ok_or_else(|| Error::out_of_memory(what))
}
