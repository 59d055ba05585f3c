//! A student's copy of a rung from the first release still works with today's headers.
//!
//! `tests/released/kernels/` holds those rungs as they were released. Never edit them.

use std::fs;

use crate::common::{BINARY, run, without_gpu};
use rayon::prelude::*;

#[test]
#[ignore = "needs nvcc"]
fn every_released_rung_compiles_and_is_correct() {
    let files = fs::read_dir("tests/released/kernels").unwrap();
    let files: Vec<_> =
        files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    assert_eq!(files.len(), 13);

    files.par_iter().with_max_len(1).for_each(|file| {
        // Rung 8 covers `cp.async`, so rung 11 covers the headers' code for a card without it.
        let card = if file == "11_multistage.cu" { "t4" } else { "h100" };
        let check = format!("check tests/released/kernels/{file} --gpu {card}");
        run(&mut without_gpu(BINARY), &check).exits(0);
    });
}

#[test]
fn no_kernel_of_today_uses_an_earlier_name() {
    let aliases =
        [include_str!("../../kernels/compat.cuh"), include_str!("../../kernels/slices.cuh")];
    let lines = aliases.iter().flat_map(|text| text.lines());
    let earlier: Vec<_> =
        lines.filter_map(|line| line.strip_prefix("#define ")?.split(' ').next()).collect();
    assert!(earlier.contains(&"slice_unit"));

    let folders = ["kernels", "kernels/tuned", "kernels/linalg"];
    for file in folders.iter().flat_map(|folder| fs::read_dir(folder).unwrap()) {
        let path = file.unwrap().path();
        if !path.extension().is_some_and(|extension| extension == "cu" || extension == "cuh") {
            continue;
        }
        let text = fs::read_to_string(&path).unwrap();
        let code = text.lines().filter_map(|line| line.split("//").next());
        let mut words =
            code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && c != '_'));
        let defines_them = path.ends_with("compat.cuh") || path.ends_with("slices.cuh");
        let used = words.find(|word| !defines_them && earlier.contains(word));
        assert_eq!(used, None, "{}", path.display());
    }
}
