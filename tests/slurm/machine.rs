//! A folder that stands for a machine: its home, and a PATH with only the tools that a test gives it.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

use crate::common::{BINARY, stand_in_library};

pub struct Machine(TempDir);

impl Machine {
    pub fn new() -> Self {
        let name = "it's a \"test\" $(touch ran) `touch ran` 100%j é ";
        let machine = Self(tempfile::Builder::new().prefix(name).tempdir().unwrap());
        fs::create_dir(machine.path("bin")).unwrap();
        for name in ["bash", "grep", "mkdir", "touch"] {
            let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap()).collect();
            let real = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
            symlink(real.unwrap(), machine.path("bin").join(name)).unwrap();
        }
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// A shell writes it: a file that this process held open could not be run by a sibling test's child.
    pub fn tool(&self, name: &str, body: &str) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" >"$2""#, "sh", body])
            .arg(self.path(name));
        assert!(shell.status().unwrap().success());
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// With the stand-in GPU, and nothing of the real machine's environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.path(""));
        command.env("HOME", self.path("")).env("PATH", self.path("bin"));
        command
            .env("GEMMLAB_LIBCUDA", stand_in_library())
            .env("GEMMLAB_LIBCUBLAS", stand_in_library());
        command
    }

    pub fn gemmlab(&self) -> Command {
        self.command(BINARY)
    }
}
