//! What `gemmlab sim` cannot ask for: tensor maps of any rank and stride, and sampled clusters.

use super::*;
use crate::types::{Axis, TensorMap};

/// Each block of a pair loads the box at `coordinates` through one map, and stores it through
/// the other.
fn copy_box(rank: usize, coordinates: &str, bytes: u64) -> Program {
    let text = format!(
        ".version 8.2\n.target sm_90a\n.address_size 64
        .entry test(.param .align 64 .b8 in[128], .param .align 64 .b8 out[128]) .reqnctapercluster 2 {{
            .reg .b64 %in, %out; .reg .pred %p;
            .shared .align 128 .b8 tile[1024]; .shared .align 8 .b64 barrier;
            cvta.param.u64 %in, in; cvta.param.u64 %out, out;
            mbarrier.init.shared.b64 [barrier], 1;
            mbarrier.arrive.expect_tx.shared.b64 _, [barrier], {bytes};
            cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes
                [tile], [%in, {{{coordinates}}}], [barrier];
            mbarrier.try_wait.parity.shared.b64 %p, [barrier], 0;
            barrier.cluster.arrive; barrier.cluster.wait;
            cp.async.bulk.tensor.{rank}d.global.shared::cta.bulk_group [%out, {{{coordinates}}}], [tile];
            cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;
        }}"
    );
    Program::new(&Module::parse(&text).unwrap(), "test").unwrap()
}

/// Copies between two tensors of 256 bytes, the first of which holds its own offsets.
fn copy(axes: &[Axis], coordinates: &str, blocks: u32, options: &Options) -> (Vec<u8>, Outcome) {
    let mut memory = Memory::default();
    let addresses = [(0..=255).collect(), vec![0; 256]]
        .map(|bytes| memory.allocate_from("tensor", bytes).unwrap());
    let maps = addresses.map(|address| TensorMap {
        address,
        axes: axes.to_vec(),
        swizzle_bytes: 0,
        rounds_to_tf32: false,
    });
    let program = copy_box(axes.len(), coordinates, maps[0].box_bytes());
    let launch =
        Launch { grid: Dim3([blocks, 1, 1]), block: Dim3([1; 3]), dynamic_shared_bytes: 0 };
    let arguments = maps.map(|map| map.encode().unwrap().to_vec());
    let outcome = run(&program, launch, &arguments, &mut memory, options).unwrap();
    assert_eq!(outcome.findings, []);
    (memory.read(addresses[1], 256).unwrap().to_vec(), outcome)
}

fn axis(size: u64, stride_bytes: u64, box_size: u64) -> Axis {
    Axis { size, stride_bytes, box_size }
}

#[test]
fn a_box_of_five_dimensions_is_clipped_along_each() {
    let axes = [axis(4, 4, 4), axis(2, 128, 2), axis(2, 16, 2), axis(2, 64, 1), axis(2, 32, 3)];
    let (out, _) = copy(&axes, "0, 1, 0, 1, 0", 2, &Options::default());
    let expected: Vec<u8> = (0..=255).map(|at| if at >= 128 + 64 { at } else { 0 }).collect();
    assert_eq!(out, expected);
}

#[test]
fn a_store_writes_on_to_the_next_16_bytes_past_a_row() {
    let mut memory = Memory::default();
    let source = memory.allocate_from("source", vec![7; 64]).unwrap();
    let target = memory.allocate_from("target", vec![1; 64]).unwrap();
    let map = |address, size| TensorMap {
        address,
        axes: vec![axis(size, 4, 16)],
        swizzle_bytes: 0,
        rounds_to_tf32: false,
    };
    let arguments = [map(source, 16), map(target, 5)].map(|map| map.encode().unwrap().to_vec());
    let launch = Launch { grid: Dim3([2, 1, 1]), block: Dim3([1; 3]), dynamic_shared_bytes: 0 };
    run(&copy_box(1, "0", 64), launch, &arguments, &mut memory, &Options::default()).unwrap();
    assert_eq!(memory.read(target, 64).unwrap(), [[7; 32], [1; 32]].concat());
}

#[test]
fn a_profile_samples_whole_clusters() {
    let axes = [axis(64, 4, 16)];
    let [(_, all), (_, sampled)] = [false, true]
        .map(|profile| copy(&axes, "0", 100, &Options { profile, ..Options::default() }));
    assert_eq!((all.blocks_run, sampled.blocks_run), (100, 6));
    assert_eq!(sampled.counters, all.counters);
}
