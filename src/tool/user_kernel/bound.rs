//! A kernel's arguments, bound to the simulator's memory.

use std::path::Path;

use super::signature::{Array, Role, Signature};
use super::{Argument, Subject, points_to};
use crate::sim::{Finding, Memory};
use crate::tool::npy::{self, Header};
use crate::types::TensorMap;
use crate::verify::Case;
use crate::{Error, Result};

/// Arguments with their arrays in the simulator's memory.
#[derive(Default)]
pub struct Bound {
    pub memory: Memory,
    /// The bytes of each parameter.
    pub values: Vec<Vec<u8>>,
    /// The address and layout of each array that is to be saved.
    pub outputs: Vec<(u64, Header)>,
    /// The arrays that the kernel must not change.
    inputs: Vec<Input>,
    pub input_bytes: u64,
    pub output_bytes: u64,
}

struct Input {
    name: String,
    address: u64,
    element_bytes: usize,
    contents: Vec<u8>,
}

impl Bound {
    pub fn new(arguments: &[Argument], subject: &Subject) -> Result<Self> {
        let parameters = &subject.program.parameters;
        // Bare PTX has no types that its author wrote, so it takes any array.
        let types = subject.name.parameter_types.as_ref().filter(|_| subject.nvcc.is_some());
        if arguments.len() != parameters.len() {
            let message = format!(
                "the kernel has {} parameters, and --arg was given {} times",
                parameters.len(),
                arguments.len()
            );
            return Err(
                Error::usage(message).with_help("give one --arg for each parameter, in order")
            );
        }
        let mut bound = Self::default();
        for (number, (argument, parameter)) in (1..).zip(arguments.iter().zip(parameters)) {
            let (is_float, bytes) = match argument {
                Argument::Scalar { element, bytes } => (element.is_float(), bytes.len()),
                Argument::Map { by_pointer: false, .. } => (false, TensorMap::BYTES),
                _ => (false, 8),
            };
            if !parameter.accepts(is_float, bytes) {
                let message = format!(
                    "parameter {number} is {}, but its --arg is {}",
                    describe_parameter(parameter.is_float(), parameter.bytes),
                    describe_parameter(Some(is_float), bytes)
                );
                return Err(Error::usage(message)
                    .with_help("give the arguments in the order of the kernel's parameters"));
            }
            let value = bound.bind(argument, types.and_then(|all| all.get(number - 1)))?;
            bound.values.push(value);
        }
        Ok(bound)
    }

    /// For a product. `contents` gives an array's bytes, or `None` to leave it unwritten.
    /// Also returns the address of C.
    pub fn of_product(
        signature: &Signature,
        case: Case,
        scalars: [f64; 2],
        contents: impl Fn(&Array) -> Option<Vec<u8>>,
    ) -> Result<(Self, u64)> {
        let (mut bound, arrays) = (Self::default(), signature.arrays(case.shape, case.padded));
        let (mut placed, mut c) = (Vec::new(), 0);
        for array in &arrays {
            bound.memory.check_capacity(array.bytes())?;
            let address = match contents(array) {
                Some(bytes) if array.role != Role::C => {
                    bound.place_input(array.name, array.precision.bytes(), bytes)?
                }
                Some(bytes) => bound.memory.allocate_from(array.name, bytes)?,
                None => bound.memory.allocate(array.name, array.bytes())?,
            };
            if array.role == Role::C {
                (c, bound.output_bytes) = (address, array.bytes() as u64);
            } else {
                bound.input_bytes += array.bytes() as u64;
            }
            placed.push((array, address));
        }
        bound.values =
            signature.arguments(case.shape, scalars, &placed, |map| Ok(map.encode()?))?;
        Ok((bound, c))
    }

    /// Puts an array in memory that the kernel must not change, and returns its address.
    pub fn place_input(
        &mut self,
        name: &str,
        element_bytes: usize,
        contents: Vec<u8>,
    ) -> Result<u64> {
        let address = self.memory.allocate_from(name, contents.clone())?;
        self.inputs.push(Input { name: name.to_owned(), address, element_bytes, contents });
        Ok(address)
    }

    pub fn modified_input(&self) -> Option<Finding> {
        self.inputs.iter().find_map(|Input { name, address, element_bytes, contents }| {
            let now = self.memory.contents(*address).filter(|(now, _)| now != contents)?.0;
            let at = now.iter().zip(contents).position(|(now, before)| now != before)?;
            Some(Finding::modified_input(name, at / element_bytes))
        })
    }

    fn bind(&mut self, argument: &Argument, ty: Option<&String>) -> Result<Vec<u8>> {
        Ok(match argument {
            Argument::Scalar { bytes, .. } => bytes.clone(),
            Argument::Map { array, map, by_pointer } => {
                let (address, layout) = self.place(array)?;
                let encoded = map.over(address, &layout)?.encode()?.to_vec();
                match by_pointer {
                    true => {
                        self.memory.allocate_from("a tensor map", encoded)?.to_le_bytes().to_vec()
                    }
                    false => encoded,
                }
            }
            Argument::In(path) | Argument::Out(path, _) | Argument::InOut(path, _) => {
                let (address, Header { element, .. }) = self.place(argument)?;
                if let Some(ty) = ty.filter(|ty| !points_to(ty, element)) {
                    let message = format!(
                        "the elements of {} are {element}, but its parameter is a `{ty}`",
                        path.display()
                    );
                    return Err(Error::usage(message).with_help(
                        "give the array the parameter's type: in NumPy, `astype` converts its \
                        values, and `view` keeps its bits",
                    ));
                }
                address.to_le_bytes().to_vec()
            }
        })
    }

    /// Puts an array in memory, and returns its address.
    fn place(&mut self, array: &Argument) -> Result<(u64, Header)> {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let (address, layout) = match array {
            Argument::Out(path, layout) => {
                (self.memory.allocate(&name(path), layout.bytes() as usize)?, layout.clone())
            }
            Argument::In(path) | Argument::InOut(path, _) => {
                let (layout, data) =
                    npy::read(path, |bytes| Ok(self.memory.check_capacity(bytes)?))?;
                self.input_bytes += layout.bytes();
                (self.memory.allocate_from(&name(path), data)?, layout)
            }
            Argument::Scalar { .. } | Argument::Map { .. } => unreachable!("these are not arrays"),
        };
        if array.output().is_some() {
            self.output_bytes += layout.bytes();
            self.outputs.push((address, layout.clone()));
        }
        Ok((address, layout))
    }
}

pub fn describe_parameter(is_float: Option<bool>, bytes: usize) -> String {
    match (is_float, bytes) {
        (_, TensorMap::BYTES) => format!("a tensor map, or other {bytes} bytes"),
        (Some(true), _) => format!("an f{}", 8 * bytes),
        (Some(false), 8) => "an array or a 64-bit integer".to_owned(),
        (Some(false), _) => format!("an integer of {} bits", 8 * bytes),
        (None, _) => format!("{bytes} bytes"),
    }
}
