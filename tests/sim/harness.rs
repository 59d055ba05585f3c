//! Builds a call of `gemmlab sim` in a folder of its own.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use bytemuck::Pod;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::Value;
use tempfile::TempDir;

use crate::common::{BINARY, Run, run, without_gpu};
use crate::nvcc::{Nvcc, output_of};

/// A file of `tests/kernels`, compiled for the H100 by the nvcc under test.
pub fn compile(name: &str) -> PathBuf {
    // Tests share files, and must not rewrite one that another is reading.
    static COMPILED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let nvcc = Nvcc::find().unwrap().expect("no nvcc");
    let ptx = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.{}.ptx", nvcc.release.0));
    let mut compiled = COMPILED.lock().unwrap();
    if !compiled.contains(&ptx) {
        output_of(&mut nvcc.command(format!("tests/kernels/{name}.cu").as_ref(), "sm_90", &ptx))
            .unwrap_or_else(|messages| panic!("{messages}"));
        compiled.push(ptx.clone());
    }
    ptx
}

/// Integers, on which every type of input and every order of summing gives the same result.
pub fn integers(seed: u64, count: usize, limit: i32) -> Vec<f32> {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    (0..count).map(|_| random.random_range(-limit..=limit) as f32).collect()
}

/// A·B, where `b_at` gives the element of B in a row and column.
pub fn product(a: &[f32], b_at: impl Fn(usize, usize) -> f32, [m, n, k]: [usize; 3]) -> Vec<f32> {
    (0..m * n).map(|at| (0..k).map(|i| a[at / n * k + i] * b_at(i, at % n)).sum()).collect()
}

/// A `.npy` file with this header, in this version of the format.
pub fn npy(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length = (header.len() as u32 + 1).to_le_bytes();
    let length = &length[..if version == 1 { 2 } else { 4 }];
    [b"\x93NUMPY", &[version, 0][..], length, header.as_bytes(), b"\n", data].concat()
}

pub fn header(descr: &str, fortran: bool, shape: &str) -> String {
    let order = if fortran { "True" } else { "False" };
    format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}")
}

pub struct Sim {
    pub folder: TempDir,
    pub command: Command,
    inputs: usize,
}

impl Sim {
    pub fn of(file: impl AsRef<OsStr>) -> Self {
        let (folder, mut command) = (tempfile::tempdir().unwrap(), without_gpu(BINARY));
        command.current_dir(folder.path()).arg("sim").arg(file);
        Self { folder, command, inputs: 0 }
    }

    pub fn of_text(name: &str, text: impl AsRef<[u8]>) -> Self {
        Self::of(name).file(name, text)
    }

    pub fn file(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        fs::write(self.folder.path().join(name), bytes).unwrap();
        self
    }

    pub fn flags(mut self, flags: &str) -> Self {
        self.command.args(flags.split_whitespace());
        self
    }

    fn array<T: Pod>(
        mut self,
        values: &[T],
        shape: &str,
        argument: impl Fn(&str) -> String,
    ) -> Self {
        self.inputs += 1;
        let name = format!("in{}.npy", self.inputs);
        let header = header(&format!("<f{}", size_of::<T>()), false, shape);
        self.file(&name, npy(1, &header, bytemuck::cast_slice(values))).flags(&argument(&name))
    }

    pub fn input<T: Pod>(self, values: &[T]) -> Self {
        self.array(values, &format!("{},", values.len()), |name| format!("--arg in:{name}"))
    }

    /// `boxes` is like `64x32:64`.
    pub fn tensor_map<T: Pod>(self, values: &[T], cols: usize, boxes: &str) -> Self {
        let shape = format!("{}, {cols}", values.len() / cols);
        self.array(values, &shape, |name| format!("--arg map:{name}:{boxes}"))
    }

    pub fn in_and_output<T: Pod>(self, values: &[T]) -> Self {
        self.array(values, &format!("{},", values.len()), |name| {
            format!("--arg inout:{name}:out.npy")
        })
    }

    pub fn output(self, element: &str, count: usize) -> Self {
        self.flags(&format!("--arg out:out.npy:{element}:{count}"))
    }

    pub fn run(&mut self, flags: &str) -> Run {
        run(&mut self.command, flags)
    }

    /// The output and the JSON of a run that must have no finding.
    #[track_caller]
    pub fn results<T: Pod>(mut self) -> (Vec<T>, Value) {
        let json = self.run("--json").exits(0).json();
        assert_eq!(json["findings"], serde_json::json!([]));
        assert_eq!(json["saved"][0]["unwritten_elements"], 0);
        let saved = fs::read(self.folder.path().join("out.npy")).unwrap();
        let start = 10 + usize::from(u16::from_le_bytes([saved[8], saved[9]]));
        (bytemuck::pod_collect_to_vec(&saved[start..]), json)
    }

    #[track_caller]
    pub fn values<T: Pod>(self) -> Vec<T> {
        self.results().0
    }

    /// The findings of a run that must have some.
    #[track_caller]
    pub fn findings(mut self) -> Vec<Value> {
        self.run("--json").exits(1).json()["findings"].as_array().unwrap().clone()
    }
}

/// One edit to correct PTX, and the first finding that it must give.
pub struct Mistake<'a> {
    pub old: &'a str,
    pub new: &'a str,
    pub kind: &'a str,
    /// Part of the line that the finding is on.
    pub on: &'a str,
    /// Part of its message.
    pub says: &'a str,
}

impl Mistake<'_> {
    #[track_caller]
    pub fn is_found(&self, ptx: &str, sim: impl Fn(&str) -> Sim) {
        let Self { old, new, kind, on, says } = *self;
        assert!(ptx.contains(old), "{old}");
        let edited = ptx.replacen(old, new, 1);
        let finding = sim(&edited).findings().remove(0);
        let line = edited.lines().nth(finding["line"].as_u64().unwrap() as usize - 1).unwrap();
        let message = finding["message"].as_str().unwrap();
        assert!(
            finding["kind"] == kind && line.contains(on) && message.contains(says),
            "{old}: {finding}\n{line}"
        );
    }
}
