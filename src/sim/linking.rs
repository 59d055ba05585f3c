//! A module's `__device__` and `__constant__` variables, for a caller that keeps them in memory
//! from one launch to the next.

use rustc_hash::FxHashMap;

use super::Module;
use super::lower::source_name;
use super::syntax::{StateSpace, Variable};

/// Where the caller has put each variable, by its name in the PTX.
pub type Addresses<'a> = FxHashMap<&'a str, u64>;

#[derive(Clone, Copy)]
pub struct DeviceVariable<'m, 'a>(&'m Variable<'a>);

impl<'a> Module<'a> {
    pub fn device_variables(&self) -> impl Iterator<Item = DeviceVariable<'_, 'a>> {
        let in_memory = |variable: &&Variable<'_>| {
            matches!(variable.space, StateSpace::Global | StateSpace::Const)
        };
        self.variables.iter().filter(in_memory).map(DeviceVariable)
    }
}

impl<'a> DeviceVariable<'_, 'a> {
    pub fn symbol(self) -> &'a str {
        self.0.name
    }

    /// As its author wrote it, in backquotes.
    pub fn name(self) -> String {
        source_name(self.0.name)
    }

    pub fn bytes(self) -> u64 {
        self.0.bytes
    }

    pub fn is_constant(self) -> bool {
        self.0.space == StateSpace::Const
    }

    /// A pointer to a function is null, since the simulator cannot call through one.
    pub fn initial_value(self, addresses: &Addresses<'_>) -> Vec<u8> {
        let mut bytes = self.0.initial.clone();
        bytes.resize(self.0.bytes as usize, 0);
        for pointer in &self.0.pointers {
            if let Some(address) = addresses.get(pointer.target) {
                let width = self.0.element.bytes();
                let value = address.wrapping_add(pointer.offset).to_le_bytes();
                bytes[pointer.at..][..width].copy_from_slice(&value[..width]);
            }
        }
        bytes
    }
}
