//! Allocate, copy, launch and time one kernel with plain cust: `cargo run --release --example launch`

use std::error::Error;

use cust::prelude::*;

fn main() -> Result<(), Box<dyn Error>> {
    let size: u32 = std::env::args().nth(1).map_or(Ok(1024), |text| text.parse())?;
    if !size.is_multiple_of(4) || !(4..=32_768).contains(&size) {
        return Err(
            "the size must be a multiple of 4, so that rows are 16-byte aligned, up to 32768"
                .into(),
        );
    }
    let _context =
        cust::quick_init().map_err(|error| format!("this example needs a GPU: {error}"))?;
    let stream = Stream::new(StreamFlags::DEFAULT, None)?;

    // The driver compiles the PTX for this card as it loads it.
    let rung = gemmlab::ladder().find(|rung| rung.name() == "shared_tile").ok_or("no such rung")?;
    let module = Module::from_ptx(rung.ptx(), &[])?;
    let kernel = module.get_function(rung.name())?;

    let elements = (size * size) as usize;
    let a = DeviceBuffer::from_slice(&vec![2.0_f32; elements])?;
    let b = DeviceBuffer::from_slice(&vec![3.0_f32; elements])?;
    let c = DeviceBuffer::<f32>::zeroed(elements)?;

    let tiling = rung.tiling()?;
    let grid = (size.div_ceil(tiling.tile_cols), size.div_ceil(tiling.tile_rows));
    let block = (tiling.threads_x, tiling.threads_y);
    // SAFETY: the arguments match the kernel's parameters, and each buffer holds size × size floats.
    let multiply = || unsafe {
        launch!(kernel<<<grid, block, 0, stream>>>(
            size, size, size, 1.0_f32, a.as_device_ptr(), size, b.as_device_ptr(), size,
            0.0_f32, c.as_device_ptr(), size
        ))
    };

    // Check before timing. This also warms up, since the first launch is slow.
    multiply()?;
    stream.synchronize()?;
    if c.as_host_vec()?.iter().any(|&value| value != 6.0 * size as f32) {
        return Err("the result is wrong".into());
    }

    // A launch returns at once, so a clock on the host would miss the kernel. Events do not.
    let (start, stop) = (Event::new(EventFlags::DEFAULT)?, Event::new(EventFlags::DEFAULT)?);
    start.record(&stream)?;
    multiply()?;
    stop.record(&stream)?;
    stop.synchronize()?;
    println!("{} at {size}: {:.3} ms", rung.name(), stop.elapsed_time_f32(&start)?);
    Ok(())
}
