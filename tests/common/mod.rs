//! Runs the built binary, with no GPU or with the stand-in one.

// Each test file uses its own part of this.
#![allow(dead_code)]

use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_gemmlab");

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Hides any real GPU and cuBLAS from `program`.
pub fn without_gpu(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command
        .env("GEMMLAB_LIBCUDA", "no-such-driver.so")
        .env("GEMMLAB_LIBCUBLAS", "no-such-cublas.so");
    command
}

pub fn stand_in_library() -> PathBuf {
    env::current_exe().unwrap().with_file_name(format!("libstand_in{}", env::consts::DLL_SUFFIX))
}

pub fn with_stand_in(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.envs(
        ["CUDA", "CUBLAS", "NVML"].map(|name| (format!("GEMMLAB_LIB{name}"), stand_in_library())),
    );
    command
}

/// Runs `command` with these further arguments, and fails the test if it panics.
pub fn run(command: &mut Command, arguments: &str) -> Run {
    let output = command.args(arguments.split_whitespace()).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(!stderr.contains("panicked"), "{stderr}");
    Run {
        status: output.status.code().unwrap_or_else(|| panic!("killed by a signal:\n{stderr}")),
        stdout,
        stderr,
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Looks in both streams, and ignores how the text is wrapped and aligned.
    #[track_caller]
    pub fn says(self, phrase: &str) -> Self {
        let text = format!("{} {}", self.stdout, self.stderr)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        assert!(text.contains(phrase), "expected `{phrase}` in:\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        let json: Value = serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr));
        assert_eq!(json["format"], 1);
        json
    }

    pub fn rows(&self) -> Vec<Value> {
        self.json()["rows"].as_array().unwrap().clone()
    }

    pub fn row(&self, kernel: &str) -> Value {
        self.rows()
            .into_iter()
            .find(|row| row["kernel"] == kernel)
            .unwrap_or_else(|| panic!("no row for {kernel}"))
    }
}

/// Fails if `today` lacks a field of `sample`, or gives it another type.
pub fn assert_covers(today: &Value, sample: &Value, path: &str) {
    match (today, sample) {
        (Value::Object(today), Value::Object(sample)) => {
            for (key, value) in sample {
                assert_covers(
                    today.get(key).unwrap_or_else(|| panic!("{path}.{key} is gone")),
                    value,
                    &format!("{path}.{key}"),
                );
            }
        }
        (Value::Array(today), Value::Array(sample)) => {
            assert_eq!(today.len(), sample.len(), "{path}");
            today.iter().zip(sample).for_each(|(today, sample)| assert_covers(today, sample, path));
        }
        // Null stands for a field that depends on the machine.
        (_, Value::Null) => {}
        _ => assert_eq!(std::mem::discriminant(today), std::mem::discriminant(sample), "{path}"),
    }
}
