//! Runs any kernel once in the simulator.

use super::{Argument, Bound, Opened, Source, Subject, explain_trap};
use crate::Result;
use crate::sim::{self, Finding, FindingKind, Options, Outcome};
use crate::tool::npy::Header;
use crate::types::Launch;

/// Two runs may add floats in different orders, so they count as different only if an element
/// changes by this fraction of the largest one.
const NOTICEABLE: f64 = 0.01;

pub struct Simulation {
    /// `None` if the file does not compile.
    pub kernel: Option<String>,
    pub source: Source,
    pub outcome: Outcome,
    /// One for each `out:` and `inout:`, if the kernel ran to its end.
    pub outputs: Vec<Output>,
}

pub struct Output {
    pub layout: Header,
    pub data: Vec<u8>,
    pub unwritten_elements: usize,
}

impl Subject {
    pub fn run(&self, launch: Launch, bound: &mut Bound, options: &Options) -> Result<Outcome> {
        let options = Options { registers: self.registers, ..*options };
        let refused = launch
            .launch_error(&self.program, &options.card, options.registers, options.shared_opt_in)
            .is_some();
        // ptxas also rejects too much shared memory, but the launch's own message is clearer.
        if let Some(rejection) = self.rejection.clone().filter(|_| !refused) {
            let help = "ptxas rejects the kernel for this GPU: fix the error that it reports, or \
                 choose another --gpu";
            let finding = Finding::new(FindingKind::CompileError, rejection, help);
            return Ok(Outcome { findings: vec![finding], ..Outcome::default() });
        }
        let mut outcome =
            sim::run(&self.program, launch, &bound.values, &mut bound.memory, &options)?;
        outcome.findings.iter_mut().for_each(|finding| explain_trap(finding, &self.source.text));
        Ok(outcome)
    }
}

pub fn simulate(
    opened: Opened,
    launch: Launch,
    arguments: &[Argument],
    options: &Options,
) -> Result<Simulation> {
    let mut subject = match opened {
        Opened::Ready(subject) => subject,
        Opened::DoesNotCompile(source, finding) => {
            let outcome = Outcome { findings: vec![*finding], ..Outcome::default() };
            return Ok(Simulation { kernel: None, source, outcome, outputs: Vec::new() });
        }
    };
    if arguments.iter().any(|argument| !matches!(argument, Argument::Scalar { .. })) {
        subject.probe_parameter_types(&options.card)?;
    }
    let run = |subject: &Subject| -> Result<_> {
        let mut bound = Bound::new(arguments, subject)?;
        let outcome = subject.run(launch, &mut bound, options)?;
        let outputs =
            bound.outputs.into_iter().filter(|_| outcome.finished).map(|(address, layout)| {
                let data = bound.memory.read(address, layout.bytes() as usize)?.to_vec();
                Ok(Output {
                    unwritten_elements: bound
                        .memory
                        .unwritten_bytes(address)
                        .div_ceil(layout.element.bytes),
                    layout,
                    data,
                })
            });
        Ok((outputs.collect::<Result<Vec<_>>>()?, outcome))
    };

    let (outputs, mut outcome) = run(&subject)?;
    if outcome.findings.is_empty()
        && let Some(line) = subject.program.scramble_fragments()
        && let (again, _) = run(&subject)?
        && (again.len() != outputs.len()
            || outputs.iter().zip(&again).any(|(first, second)| differ(first, second)))
    {
        outcome.findings.push(Finding::depends_on_fragment_layout(line));
    }
    Ok(Simulation { kernel: Some(subject.name.written), source: subject.source, outcome, outputs })
}

fn differ(first: &Output, second: &Output) -> bool {
    let element = first.layout.element;
    let [first, second] = [first, second].map(|output| output.data.chunks_exact(element.bytes));
    let largest = first
        .clone()
        .filter_map(|bytes| element.decode(bytes))
        .map(f64::abs)
        .filter(|size| size.is_finite())
        .fold(0.0, f64::max);
    let close = |a, b| {
        element
            .decode(a)
            .zip(element.decode(b))
            .is_some_and(|(a, b)| (a - b).abs() <= NOTICEABLE * largest)
    };
    first.zip(second).any(|(a, b)| a != b && !close(a, b))
}
