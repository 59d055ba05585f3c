//! Finds a kernel's machine code: at the end of its snapshot, or with ptxas and nvdisasm.

use std::fs;
use std::process::Command;

use super::machine_code::{Assembly, MachineCode, SNAPSHOT_MARK};
use super::{find_nvcc, newest_sm, recipe, run_in};
use crate::kernel::{Variant, nvcc};
use crate::sim::Target;
use crate::types::Card;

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

/// `None` if there is no ptxas that accepts the PTX. With no nvdisasm, only the code is missing.
pub fn assemble(ptx: &str, target: Target, kernel: &str, card: &Card) -> Option<Assembly> {
    let (nvcc, folder) = (find_nvcc(card.sm).ok()?, tempfile::tempdir().ok()?);
    let path = folder.path().join("kernel.ptx");
    fs::write(&path, ptx).ok()?;
    let arch = Target { sm: card.sm.min(newest_sm(&nvcc)), ..target }.to_string();
    let [ptxas, nvdisasm] = MachineCode::commands(&nvcc.path, &path, kernel, &arch);
    let run = |mut command: Command| run_in(folder.path(), &mut command).ok()?.ok();

    let report = run(ptxas)?;
    let frames = report.lines().filter_map(|line| line.split_once(" bytes stack frame"));
    Some(Assembly {
        registers: nvcc::registers_in(&report).map(|(_, count)| count).next(),
        local_bytes: frames.filter_map(|(bytes, _)| bytes.trim().parse().ok()).max().unwrap_or(0),
        code: run(nvdisasm).and_then(|listing| MachineCode::of_listing(&listing, kernel)),
    })
}
