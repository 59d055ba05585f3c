//! The file of a program that has connected, and whether it can be served.

use std::fs::File;
use std::path::PathBuf;

use object::{Object, ReadCache};

use super::codes::Served;
use super::fat_binary::REBUILD;
use super::session::Session;
use crate::Error;

impl Session<'_, '_> {
    /// The first is the program itself.
    pub fn add_object(&mut self, bias: u64, path: u64, length: u64) -> Served {
        let path = PathBuf::from(self.buffers.host.channel.read_text(path, length)?);
        self.caller.lines.add(bias, &path);
        self.executable.get_or_insert(path);
        Ok(())
    }

    /// Stores whether the program imports `cudaHostRegister`.
    pub fn examine_program(&mut self, result: u64) -> Served {
        let Some(Ok(file)) = self.executable.as_ref().map(File::open) else { return Ok(()) };
        let cache = ReadCache::new(file);
        let Ok(file) = object::File::parse(&cache) else { return Ok(()) };
        let imports: Vec<_> = file.imports().into_iter().flatten().flatten().collect();
        // The releases lay out cudaDeviceProp differently, among other things.
        let mut releases = imports.iter().filter_map(|import| {
            str::from_utf8(import.library().strip_prefix(b"libcudart.so.")?).ok()
        });
        if let Some(release) = releases.find(|&release| release != self.nvcc_major.to_string()) {
            let problem =
                format!("was built with CUDA {release}, but this nvcc is {}", self.nvcc_major);
            let help = format!("set NVCC to an nvcc {release}, or {REBUILD}");
            return Err(self.foreign_runtime(&problem).with_help(help).into());
        }
        let wanted = object::NameOrOrdinal::Name(&b"cudaHostRegister"[..]);
        self.put(result, imports.iter().any(|import| import.name() == wanted))
    }

    pub fn foreign_runtime(&self, problem: &str) -> Error {
        let path = self.executable.clone().unwrap_or_default();
        let message = format!("{} {problem}, so the simulator cannot serve it", path.display());
        Error::unavailable(message).with_help(REBUILD)
    }
}
