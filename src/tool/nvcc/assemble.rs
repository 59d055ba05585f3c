//! Finds a kernel's machine code: at the end of its snapshot, or with ptxas and nvdisasm.

use std::fs;
use std::process::Command;

use super::machine_code::{Assembly, MachineCode, SNAPSHOT_MARK};
use super::{find_nvcc, newest_sm, recipe, run_in};
use crate::kernel::{Variant, nvcc};
use crate::sim::Target;
use crate::types::Card;
use crate::{Error, Result};

impl Variant {
    /// A card that is newer than any that the PTX was assembled for gets the newest code.
    pub fn machine_code_on(&self, sm: u32) -> Option<MachineCode> {
        let all =
            recipe::lines_after(self.ptx(), SNAPSHOT_MARK).filter_map(|line| line.split_once(':'));
        let (_, text) =
            all.filter(|(arch, _)| arch.parse().is_ok_and(|arch: u32| arch <= sm)).last()?;
        text.parse().ok()
    }
}

/// What ptxas and nvdisasm say about one kernel.
struct Reports {
    architecture: String,
    resources: String,
    listing: Result<String>,
}

fn run_tools(ptx: &str, target: Target, kernel: &str, card: &Card) -> Result<Reports> {
    let (nvcc, folder) = (find_nvcc(card.sm)?, tempfile::tempdir().map_err(Error::system)?);
    let path = folder.path().join("kernel.ptx");
    fs::write(&path, ptx).map_err(Error::system)?;
    let architecture = Target { sm: card.sm.min(newest_sm(&nvcc)), ..target }.to_string();
    let [ptxas, nvdisasm] = MachineCode::commands(&nvcc.path, &path, kernel, &architecture);
    let run = |mut command: Command, name: &str| {
        let ran = run_in(folder.path(), &mut command).and_then(|ran| ran.map_err(Error::system));
        ran.map_err(|error| error.during(format!("{name} has failed")).with_help(nvcc::HOW_TO_GET))
    };
    Ok(Reports {
        architecture,
        resources: run(ptxas, "ptxas")?,
        listing: run(nvdisasm, "nvdisasm"),
    })
}

/// Returns the architecture that it is assembled for, and nvdisasm's listing.
pub fn disassemble(
    ptx: &str,
    target: Target,
    kernel: &str,
    card: &Card,
) -> Result<(String, String)> {
    let Reports { architecture, listing, .. } = run_tools(ptx, target, kernel, card)?;
    Ok((architecture, listing?))
}

/// `None` if there is no ptxas that accepts the PTX. With no nvdisasm, only the code is missing.
pub fn assemble(ptx: &str, target: Target, kernel: &str, card: &Card) -> Option<Assembly> {
    let Reports { resources: report, listing, .. } = run_tools(ptx, target, kernel, card).ok()?;
    let frames = report.lines().filter_map(|line| line.split_once(" bytes stack frame"));
    Some(Assembly {
        registers: nvcc::registers_in(&report).map(|(_, count)| count).next(),
        local_bytes: frames.filter_map(|(bytes, _)| bytes.trim().parse().ok()).max().unwrap_or(0),
        code: listing.ok().and_then(|listing| MachineCode::of_listing(&listing, kernel)),
    })
}
