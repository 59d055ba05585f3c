//! One variant's PTX file. Comments at its top say what it was made from, by which nvcc, and how
//! many registers ptxas gives it on each architecture.

use std::fs;
use std::path::{Path, PathBuf};

use crate::nvcc::{Nvcc, output_of};
use crate::source::{self, Build};
use crate::{Result, recipe};

const ARCHITECTURES: [u32; 6] = [70, 75, 80, 86, 89, 90];

/// The folder in `OUT_DIR` that keeps compiled PTX from one build to the next.
const CACHE: &str = "ptx";

pub struct Artifact {
    pub path: PathBuf,
    pub nvcc: String,
    /// (architecture, registers for each thread)
    pub registers: Vec<(u32, u32)>,
}

fn file_name(build: &Build, arch: &str) -> String {
    let tile = build.tile.as_ref().map_or(String::new(), |tile| format!("_{tile}"));
    format!("{}{tile}.{arch}.{}.ptx", build.entry, build.precision)
}

fn release_of(nvcc: &Nvcc) -> String {
    format!("{}.{}", nvcc.release.0, nvcc.release.1)
}

/// Each file's hash covers its source, but not the code here that turns that into PTX.
pub fn clear_cache_if_outdated(out: &Path) -> Result<()> {
    let generator = [include_str!("artifact.rs"), include_str!("../src/kernel/nvcc.rs")].concat();
    let stamp = out.join("generator.txt");
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&generator) {
        fs::remove_dir_all(out.join(CACHE)).ok();
        fs::write(stamp, generator)?;
    }
    Ok(())
}

impl Artifact {
    /// The artifact in `folder`, if there is one and it was made from the source as it is now.
    pub fn open(folder: &Path, build: &Build, arch: &str) -> Option<Self> {
        let path = folder.join(file_name(build, arch));
        let text = fs::read_to_string(&path).ok()?;
        let field =
            |name: &str| text.lines().find_map(|line| line.strip_prefix(&format!("// {name}: ")));
        field("source").filter(|&hash| hash == build.hash)?;
        let registers = field("registers")?.split_whitespace().map(|entry| {
            let (sm, count) = entry.strip_prefix("sm_")?.split_once('=')?;
            Some((sm.parse().ok()?, count.parse().ok()?))
        });
        Some(Self {
            registers: registers.collect::<Option<_>>()?,
            nvcc: field("nvcc")?.to_owned(),
            path,
        })
    }

    pub fn is_from(&self, nvcc: &Nvcc) -> bool {
        self.nvcc == release_of(nvcc)
    }

    /// Its text without comments and line information.
    pub fn instructions(&self) -> Result<String> {
        let text = fs::read_to_string(&self.path)?;
        let lines = text.lines().map(str::trim).take_while(|line| !line.starts_with(".file"));
        Ok(lines.filter(|line| !line.starts_with("//") && !line.starts_with(".loc\t")).collect())
    }

    pub fn compile(nvcc: &Nvcc, out: &Path, build: &Build, arch: &str) -> Result<Self> {
        let release = release_of(nvcc);
        let folder = &out.join(CACHE).join(format!("nvcc-{release}"));
        if let Some(unchanged) = Self::open(folder, build, arch) {
            return Ok(unchanged);
        }

        // A copy, which has the tile's numbers in it. It is named with no folder, so that `assert`
        // does not embed one.
        let scratch = tempfile::tempdir()?;
        let raw = scratch.path().join("kernel.ptx");
        let copy = scratch.path().join(&build.file);
        fs::create_dir_all(copy.parent().unwrap_or(scratch.path()))?;
        fs::write(copy, &build.text)?;
        for (header, text) in source::texts_in(source::HEADERS.as_ref(), ".cuh")? {
            fs::write(scratch.path().join(header), text)?;
        }
        let sm = recipe::number_of(arch).unwrap_or(0);
        let target = if sm < nvcc.oldest_sm() { &format!("sm_{}", nvcc.oldest_sm()) } else { arch };
        let mut command = nvcc.command(build.file.as_ref(), target, &raw);
        command.args(["-I.", &recipe::flag_for(&build.precision)]);
        let warnings = output_of(command.current_dir(&scratch))?;
        warnings.lines().for_each(|line| println!("cargo::warning={line}"));

        let mut text = format!(
            "// Made from kernels/{}, for {}. Do not edit.\n// source: {}\n// nvcc: {release}\n// registers:",
            build.file, build.precision, build.hash
        );
        // A card that a newer variant serves never loads this one.
        let newer = build.architectures.iter().filter_map(|other| recipe::number_of(other));
        let served =
            sm.max(nvcc.oldest_sm())..newer.filter(|&other| other > sm).min().unwrap_or(u32::MAX);
        for card in ARCHITECTURES.into_iter().filter(|card| served.contains(card)) {
            let assembled_for = if card == sm { arch } else { &format!("sm_{card}") };
            text += &format!(" sm_{card}={}", nvcc.registers(&raw, &build.entry, assembled_for)?);
        }
        // The same source must give the same file, wherever it is compiled.
        let mut spelled = Vec::new();
        for line in fs::read_to_string(&raw)?.lines() {
            text += "\n";
            text += &without_folder(line)
                .or_else(|| without_hash_of_folder(line, &mut spelled))
                .unwrap_or_else(|| line.to_owned());
        }
        fs::create_dir_all(folder)?;
        fs::write(folder.join(file_name(build, arch)), text + "\n")?;
        Self::open(folder, build, arch)
            .ok_or_else(|| "the PTX just written cannot be read back".into())
    }
}

/// Cuts the path in a `.file` directive down to the file's name.
fn without_folder(line: &str) -> Option<String> {
    let (directive, path) = line
        .split_once('"')
        .filter(|(directive, _)| directive.trim_start().starts_with(".file"))?;
    Some(format!("{directive}\"{}", path.rsplit('/').next()?))
}

/// The debug section spells out names as bytes, and that of a static function has `_INTERNAL_` and
/// then eight digits that depend on the source's folder. This makes them zeros. A name may run over
/// several lines, so `spelled` holds the bytes so far.
fn without_hash_of_folder(line: &str, spelled: &mut Vec<u8>) -> Option<String> {
    const MARK: &[u8] = b"_INTERNAL_";
    const DIGITS: usize = 8;
    let bytes = line.strip_prefix(".b8 ")?.split(',').map(|number| {
        let recent = &spelled[spelled.len().saturating_sub(MARK.len() + DIGITS - 1)..];
        let in_hash = recent.windows(MARK.len()).any(|window| window == MARK);
        spelled.push(if in_hash { b'0' } else { number.parse().ok()? });
        spelled.last().map(u8::to_string)
    });
    Some(format!(".b8 {}", bytes.collect::<Option<Vec<_>>>()?.join(",")))
}
