//! A layer, ReLU(x·Wᵀ + b), on your own cust buffers and stream: `cargo run --release --example gemm`

use std::error::Error;

use cust::prelude::*;
use gemmlab::gemm::{Activation, Gemm, Input, Output, Product};
use gemmlab::{Precision, Shape};

const BATCH: usize = 2;
const INPUTS: usize = 33;
const FEATURES: usize = 100;
const OUTPUTS: usize = 50;

/// Small integers, so that every sum is exact.
fn values(count: usize, period: usize) -> Vec<f32> {
    (0..count).map(|index| (index % period) as f32 - (period / 2) as f32).collect()
}

fn main() -> Result<(), Box<dyn Error>> {
    let _context =
        cust::quick_init().map_err(|error| format!("this example needs a GPU: {error}"))?;
    let stream = Stream::new(StreamFlags::NON_BLOCKING, None)?;
    // This loads the kernels and tests them, so make it once.
    let gemm = Gemm::new(&stream, Precision::F32)?;

    let x = values(BATCH * INPUTS * FEATURES, 7);
    let (w, b) = (values(OUTPUTS * FEATURES, 11), values(OUTPUTS, 5));
    let [x_on_gpu, w_on_gpu, b_on_gpu] = [&x, &w, &b].map(|own| DeviceBuffer::from_slice(own));
    let (x_on_gpu, w_on_gpu, b_on_gpu) = (x_on_gpu?, w_on_gpu?, b_on_gpu?);
    let mut y_on_gpu = DeviceBuffer::from_slice(&[0.0_f32; BATCH * INPUTS * OUTPUTS])?;
    // Those copies were on the default stream, which a non-blocking stream does not wait for.
    cust::context::CurrentContext::synchronize()?;

    let layer = Product::new(Shape::new(INPUTS, OUTPUTS, FEATURES)?)
        .batch(BATCH)
        .column_bias(&b_on_gpu)
        .activation(Activation::Relu);
    // W has a row for each output, and with a stride of 0 the whole batch shares it.
    let weights = Input::new(&w_on_gpu).transposed().stride(0);
    gemm.run(&layer, Input::new(&x_on_gpu), weights, Output::new(&mut y_on_gpu))?;
    stream.synchronize()?;

    let expected = x.chunks(FEATURES).flat_map(|input| {
        w.chunks(FEATURES).zip(&b).map(move |(row, bias)| {
            (input.iter().zip(row).map(|(x, w)| x * w).sum::<f32>() + bias).max(0.0)
        })
    });
    if !expected.eq(y_on_gpu.as_host_vec()?) {
        return Err("the result is wrong".into());
    }
    println!("{BATCH} layers of {INPUTS}x{OUTPUTS}x{FEATURES} are correct");
    Ok(())
}
