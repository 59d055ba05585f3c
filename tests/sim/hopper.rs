//! Mistakes with TMA, `mbarrier` and `wgmma`, each made by one edit to a correct rung.

use std::fs;

use half::f16;

use crate::harness::Sim;

const SIZE: usize = 64;
const STEPS: usize = 6;
const BOXES: [&str; 2] = ["128x64:128", "64x64:128"];

fn tma_wgmma(old: &str, new: &str, [a_box, b_box]: [&str; 2]) -> Sim {
    let ptx = fs::read_to_string("kernels/ptx/tma_wgmma.sm_90a.f16.ptx").unwrap();
    assert!(ptx.contains(old), "{old}");
    let k = 64 * STEPS;
    let values: Vec<_> = (0..SIZE * k).map(|at| f16::from_f32((at % 7) as f32)).collect();
    Sim::of_text("edited.ptx", ptx.replace(old, new))
        .flags("--grid 1 --block 256 --shared 132096")
        .flags(&format!("--arg i32:{SIZE} --arg i32:{SIZE} --arg i32:{k} --arg f32:1"))
        .tensor_map(&values, k, a_box)
        .flags("--arg i32:0")
        .tensor_map(&values, SIZE, b_box)
        .flags("--arg i32:0 --arg f32:0")
        .output("f32", SIZE * SIZE)
        .flags(&format!("--arg i32:{SIZE}"))
}

#[test]
fn each_mistake_is_named() {
    tma_wgmma("", "", BOXES).run("").exits(0);
    for (old, new, kind, words) in [
        ("32768", "32784", "misaligned", "shared memory address to 128 bytes"),
        (
            "arrive.expect_tx.shared::cta.b64 _,",
            "expect_tx.shared::cta.b64",
            "barrier",
            "never completes",
        ),
        ("wgmma.wait_group.sync.aligned 1;", "", "race", "while a wgmma may still be reading it"),
        (
            "wgmma.wait_group.sync.aligned 0;",
            "",
            "race",
            "register that a wgmma may still be writing",
        ),
        ("wgmma.fence.sync.aligned;", "", "race", "there is no wgmma.fence between"),
        (
            "p; mbarrier.try_wait",
            "p; mov.pred p, 1; @!p mbarrier.try_wait",
            "race",
            "a TMA load to it",
        ),
        ("mbarrier.init", "// ", "uninitialized", "an mbarrier that has not been initialised"),
    ] {
        tma_wgmma(old, new, BOXES).run("").exits(1).says(&format!("error[{kind}]")).says(words);
    }
}

#[test]
fn a_box_of_the_wrong_size_is_reported() {
    tma_wgmma("", "", ["64x64:128", BOXES[1]]).run("").exits(1).says("never completes");
    tma_wgmma("", "", ["256x64:128", BOXES[1]])
        .run("")
        .exits(1)
        .says("TMA load to it may still be in flight");
}

#[test]
fn a_map_that_the_driver_would_refuse_is_refused() {
    for (boxes, why) in [
        ("257x64:128", "between 1 and 256"),
        ("128x60:0", "a multiple of 16 bytes"),
        ("128x64:64", "as wide as the swizzle"),
        ("128x64:100", "0, 32, 64 or 128"),
        ("128x64", "expected map:FILE:ROWSxCOLS:SWIZZLE"),
        ("1x128x64:128", "the same number of dimensions, but have 3 and 2"),
        ("128x64:128:strides=128x2", "each dimension but the last: 1, not 2"),
        ("128x64:128:strides=100", "a multiple of 16 bytes apart"),
        ("1x1x1x1x1x64:128:shape=1x1x1x1x1x64", "between 1 and 5 dimensions"),
        ("1x1x64:128:shape=2x18446744073709551615x64", "between 1 and 2^32"),
        ("128x64:128:shape=", "not a list"),
        ("128x64:128:size=8x8", "but not `size=`"),
        ("128x64:128:shape=8x8:shape=8x8", "given twice"),
    ] {
        tma_wgmma("", "", [boxes, BOXES[1]]).run("").exits(2).says(why);
    }
}
