//! The dotted suffixes of an instruction. They come in any order, and each must be accounted for.

use crate::sim::types::Type;

pub struct Modifiers<'a>(Vec<&'a str>);

impl<'a> Modifiers<'a> {
    pub fn new(modifiers: &[&'a str]) -> Self {
        Self(modifiers.to_vec())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains(&name)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Removes the first modifier that `convert` accepts.
    pub fn take_with<T>(&mut self, convert: impl Fn(&'a str) -> Option<T>) -> Option<T> {
        let (index, value) =
            self.0.iter().enumerate().find_map(|(index, name)| Some((index, convert(name)?)))?;
        self.0.remove(index);
        Some(value)
    }

    pub fn take_any(&mut self, names: &[&str]) -> Option<&'a str> {
        self.take_with(|name| names.contains(&name).then_some(name))
    }

    pub fn take(&mut self, name: &str) -> bool {
        self.take_any(&[name]).is_some()
    }

    pub fn take_type(&mut self) -> Option<Type> {
        self.take_with(Type::from_name)
    }

    /// Drops hints about caches, which change no result and no count.
    pub fn drop_cache_hints(&mut self) {
        const HINTS: [&str; 8] = ["ca", "cg", "cs", "cv", "lu", "nc", "wb", "wt"];
        self.0.retain(|name| {
            !HINTS.contains(name) && !name.starts_with("L1::") && !name.starts_with("L2::")
        });
    }
}
