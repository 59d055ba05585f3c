//! The file of a program that has connected, and whether it can be served.

use std::fs::File;
use std::path::PathBuf;

use object::{Object, ObjectSection, ReadCache};

use super::codes::Served;
use super::fat_binary::REBUILD;
use super::lines::text_from;
use super::session::Session;
use crate::Error;

#[derive(Default)]
pub struct Program {
    /// The release that gemmlab's runtime was built with.
    nvcc_major: u32,
    is_under_command: bool,
    executable: Option<PathBuf>,
    load_bias: u64,
    /// What it has passed to `exit`.
    pub exit_status: Option<i32>,
}

impl Program {
    pub fn new(nvcc_major: u32, is_under_command: bool) -> Self {
        Self { nvcc_major, is_under_command, ..Self::default() }
    }
}

impl Session<'_, '_> {
    /// The first is the program itself.
    pub fn add_object(&mut self, bias: u64, path: u64, length: u64) -> Served {
        let path = PathBuf::from(self.buffers.host.channel.read_text(path, length)?);
        self.caller.lines.add(bias, &path);
        if self.program.executable.is_none() {
            let name = path.file_name().unwrap_or_default().display().to_string();
            self.caller.log.program = self.program.is_under_command.then(|| name.clone());
            self.program.load_bias = bias;
            (self.timeline.program, self.program.executable) = (name, Some(path));
        }
        Ok(())
    }

    /// Stores whether the program imports `cudaHostRegister`.
    pub fn examine_program(&mut self, result: u64) -> Served {
        let Some(Ok(file)) = self.program.executable.as_ref().map(File::open) else {
            return Ok(());
        };
        let cache = ReadCache::new(file);
        let Ok(file) = object::File::parse(&cache) else { return Ok(()) };
        let imports: Vec<_> = file.imports().into_iter().flatten().flatten().collect();
        // The releases lay out cudaDeviceProp differently, among other things.
        let mut releases = imports.iter().filter_map(|import| {
            str::from_utf8(import.library().strip_prefix(b"libcudart.so.")?).ok()
        });
        if let Some(release) =
            releases.find(|&release| release != self.program.nvcc_major.to_string())
        {
            let problem = format!(
                "was built with CUDA {release}, but this nvcc is {}",
                self.program.nvcc_major
            );
            let help = format!("set NVCC to an nvcc {release}, or {REBUILD}");
            return Err(self.foreign_runtime(&problem).with_help(help).into());
        }
        self.note_cycle_counter(&file);
        let wanted = object::NameOrOrdinal::Name(&b"cudaHostRegister"[..]);
        self.put(result, imports.iter().any(|import| import.name() == wanted))
    }

    /// x86's `rdtsc` is an instruction, so it cannot be given the predicted time.
    fn note_cycle_counter<'f>(&mut self, file: &impl Object<'f>) {
        const RDTSC: [u8; 2] = [0x0f, 0x31];
        let Some(section) = file.section_by_name(".text") else { return };
        let places = (section.address() + self.program.load_bias..)
            .zip(section.data().unwrap_or(&[]).windows(2));
        // Those bytes also occur within other instructions.
        let mut lines = places
            .filter(|&(_, bytes)| bytes == RDTSC)
            .map(|(address, _)| self.caller.line_of(&[address]));
        if let Some(line) =
            lines.find(|line| text_from(line, 1).is_some_and(|text| text.contains("rdtsc")))
        {
            let message = "rdtsc counts the simulator's own time, so what it measures says nothing \
                about a GPU. Use std::chrono or CUDA events, which show predicted times";
            self.caller.log.note(line, message.to_owned());
        }
    }

    pub fn foreign_runtime(&self, problem: &str) -> Error {
        let path = self.program.executable.clone().unwrap_or_default();
        let message = format!("{} {problem}, so the simulator cannot serve it", path.display());
        Error::unavailable(message).with_help(REBUILD)
    }
}
