//! Verifies a user's own kernel on the GPU, so that it may be timed.

use super::Workload;
use crate::device::{Code, Device, Gpu};
use crate::user_kernel::{Role, Signature};
use crate::verify::{Case, Trial, check_result};
use crate::{Result, Shape};

impl<'a> Workload<'a> {
    /// `still_alive` is called between launches.
    pub(super) fn of_user_kernel(
        gpu: &'a Gpu,
        code: &Code,
        signature: &Signature,
        shape: Shape,
        still_alive: &dyn Fn(),
    ) -> Result<Self> {
        gpu.check_fit(shape, signature.input)?;
        let (function, launch) = (gpu.load(code)?, signature.launch(shape, gpu.multiprocessors()));
        let arrays = signature.arrays(shape, false);
        let mut buffers = arrays
            .iter()
            .map(|array| gpu.allocate(array.name, array.bytes()))
            .collect::<Result<Vec<_>>>()?;
        let placed: Vec<_> = arrays.iter().zip(buffers.iter().map(Gpu::address)).collect();

        let mut arguments = Vec::new();
        for trial in [Trial::Integers, Trial::Random] {
            still_alive();
            let problem = signature.problem(Case::plain(shape), trial, 0);
            for (array, buffer) in arrays.iter().zip(&mut buffers) {
                gpu.upload(
                    &array.precision.encode(&signature.contents(array, &problem).data),
                    buffer,
                )?;
            }
            arguments =
                signature.arguments(shape, [problem.alpha, problem.beta], &placed, |map| {
                    gpu.encode(map)
                })?;
            gpu.launch(&function, launch, &arguments)?;
            for (array, buffer) in
                arrays.iter().zip(&buffers).filter(|(array, _)| array.role == Role::C)
            {
                let mut c = vec![0; array.bytes()];
                gpu.download(buffer, &mut c)?;
                check_result(&problem, trial, &array.precision.decode(&c))
                    .map_err(|error| error.during(format_args!("at {shape}, {trial}")))?;
            }
        }
        let run = move || {
            let _in_use = &buffers;
            gpu.time(|| gpu.launch(&function, launch, &arguments))
        };
        Self::new(run).warmed_up(still_alive)
    }
}
