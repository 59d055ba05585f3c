//! One run of `lab`, `bench` or `verify`: picks the device, and takes each contender through its task.

use std::time::Duration;

use rayon::prelude::*;

use super::gpu_client::GpuClient;
use super::on_cpu::OnCpu;
use super::results::Measured;
use super::rounds::compete;
use super::verification::verify_cases;
use super::{Machine, Place, Results, Row, Task, in_simulator};
use crate::types::Form;
use crate::workload::Contender;
use crate::{Error, ErrorKind, Kernel, Result, Shape};

/// The lab's size in the simulator. It spans two of the largest tiles each way, and takes seconds.
pub const SIMULATED_SIZE: usize = 256;

pub struct Session {
    machine: Machine,
    /// Where the kernels run, if anywhere.
    kernels_on: Option<Place>,
    gpu: Option<GpuClient>,
    /// Of every product.
    pub form: Form,
    /// Rebuilt kernels that failed to compile, by name.
    failed_rebuilds: Vec<(&'static str, Error)>,
}

impl Session {
    /// With no `place`, the kernels run on the GPU if there is one, and otherwise in the simulator.
    /// `timeout` is for one launch on the GPU. By default it grows with the size.
    pub fn open(place: Option<Place>, timeout: Option<Duration>) -> Result<Self> {
        let (mut machine, mut gpu) = (Machine::without_gpu(), None);
        let kernels_on = match place {
            Some(Place::Cpu) => None,
            Some(Place::Sim) => Some(Place::Sim),
            None | Some(Place::Gpu) => match GpuClient::open(timeout) {
                Ok((client, info)) => {
                    (gpu, machine.gpu) = (Some(client), Some(info));
                    Some(Place::Gpu)
                }
                // If the requested GPU does not exist, report that instead of falling back to the
                // simulator.
                Err(error) if place.is_some() || error.kind() == ErrorKind::Usage => {
                    return Err(error);
                }
                Err(error) => {
                    machine.no_gpu = Some(error);
                    Some(Place::Sim)
                }
            },
        };
        Ok(Self { machine, kernels_on, gpu, form: Form::default(), failed_rebuilds: Vec::new() })
    }

    pub fn kernels_on(&self) -> Option<Place> {
        self.kernels_on
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    /// Where `contender` runs in this session, if it does.
    pub fn place_of(&self, contender: Contender) -> Option<Place> {
        match contender {
            Contender::Cpu(..) | Contender::Operation { on_cpu: true, .. } => Some(Place::Cpu),
            Contender::Cublas(_) => self.kernels_on.filter(|&place| place == Place::Gpu),
            _ => self.kernels_on,
        }
    }

    /// Compiles each kernel with its settings, for the GPU or else for `sm`. One that does not
    /// compile becomes a row that says why.
    pub fn rebuild(
        &mut self,
        wanted: &[(&Kernel, String)],
        sm: u32,
    ) -> Result<Vec<&'static Kernel>> {
        wanted.iter().try_for_each(|(kernel, settings)| kernel.source_with(settings).map(drop))?;
        let sm = self.machine.gpu.as_ref().map_or(sm, |gpu| gpu.sm);
        let compiled = wanted
            .par_iter()
            .with_max_len(1)
            .map(|(kernel, settings)| kernel.rebuild(settings, sm));
        let compiled = compiled.collect::<Result<Vec<_>>>()?;
        let kernels = wanted.iter().zip(compiled).map(|((kernel, settings), compiled)| {
            compiled.unwrap_or_else(|error| {
                let kernel = kernel.placeholder(settings);
                self.failed_rebuilds.push((kernel.name(), error));
                kernel
            })
        });
        Ok(kernels.collect())
    }

    /// Why it cannot run, if that is known without trying: it does not take this form of product,
    /// did not compile, or failed its check.
    pub fn refusal(&self, contender: Contender, task: Task) -> Option<Error> {
        if let Some(error) = contender.refusal_of(self.form) {
            return Some(error);
        }
        if let (Contender::File(file), Task::Measure { shape, .. }) = (contender, task) {
            return file.checked_for(shape).err();
        }
        let name = contender.to_string();
        self.failed_rebuilds.iter().find(|(other, _)| *other == name).map(|(_, why)| why.clone())
    }

    /// Fails at once if every row at this shape would run out of memory.
    pub fn check_fit(&mut self, shape: Shape) -> Result<()> {
        self.gpu.iter_mut().try_for_each(|gpu| gpu.check_fit(shape))?;
        crate::workload::host_memory::check_host_fit(shape)
    }

    /// A failing job affects only its own row. `progress` gets the number of finished jobs, and the
    /// contenders and task of the next.
    pub fn run(
        mut self,
        jobs: &[(Contender, Task)],
        progress: &mut dyn FnMut(usize, &[Contender], Task),
    ) -> Results {
        let refused =
            |&(contender, task): &(Contender, Task)| self.refusal(contender, task).map(Err);
        let mut outcomes: Vec<_> = jobs.iter().map(refused).collect();
        while let Some(first) = outcomes.iter().position(Option::is_none) {
            let together: Vec<_> = (first..jobs.len())
                .filter(|&other| outcomes[other].is_none())
                .filter(|&other| other == first || self.take_turns(jobs[first], jobs[other]))
                .collect();
            let contenders: Vec<_> = together.iter().map(|&index| jobs[index].0).collect();
            progress(outcomes.iter().flatten().count(), &contenders, jobs[first].1);
            for (index, outcome) in
                together.into_iter().zip(self.carry_out(&contenders, jobs[first].1))
            {
                outcomes[index] = Some(outcome);
            }
        }
        let row = |(&(contender, task), outcome): (&(Contender, Task), _)| {
            let shape = if let Task::Measure { shape, .. } = task { Some(shape) } else { None };
            let place = self.place_of(contender).unwrap_or(Place::Gpu);
            // The CPU always has padded rows.
            let form = Form { padded: self.form.padded || place == Place::Cpu, ..self.form };
            Row::new(contender, place, shape, form, outcome)
        };
        let rows = jobs.iter().zip(outcomes.into_iter().flatten()).map(row).collect();
        Results { form: self.form, ..Results::new(self.machine, rows) }
    }

    /// Whether two jobs are timed in the same rounds, on the same operands.
    fn take_turns(&self, first: (Contender, Task), second: (Contender, Task)) -> bool {
        let key = |(contender, task): (Contender, Task)| {
            (self.place_of(contender), task, contender.precision().stored())
        };
        matches!(key(first), (Some(Place::Cpu | Place::Gpu), Task::Measure { .. }, _))
            && key(first) == key(second)
    }

    /// There are several contenders only if they take turns.
    fn carry_out(&mut self, contenders: &[Contender], task: Task) -> Vec<Result<Measured>> {
        let (first, precision, form) = (contenders[0], contenders[0].precision(), self.form);
        match (self.place_of(first), task, &mut self.gpu) {
            (Some(Place::Cpu), Task::Measure { shape, iterations }, _) => {
                compete(&mut OnCpu::new(shape, precision), contenders, iterations)
            }
            (Some(Place::Gpu), Task::Measure { shape, iterations }, Some(gpu)) => {
                gpu.measure(contenders, (shape, form), iterations)
            }
            (_, Task::Verify { large }, _) if let Contender::Cpu(rung, _) = first => {
                vec![verify_cases(large, precision, form, |problems| {
                    Ok(rung.multiply(&problems[0]))
                })]
            }
            (Some(Place::Gpu), Task::Verify { large }, Some(gpu)) => {
                vec![gpu.verify_cases(first, large, form)]
            }
            (Some(Place::Sim), ..) => vec![in_simulator::run(first, task, form)],
            _ => vec![Err(Error::unavailable("this contender needs a GPU"))],
        }
    }
}
