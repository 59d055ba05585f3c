//! No kernel has a barrier, wait or fence whose loss the simulator would miss.

use std::rc::Rc;

use super::*;

/// Synchronisation that the simulator does not miss, and why it stays.
const NOT_MISSED: [(&str, &str); 2] = [
    (
        "__syncwarp();  // Tells ptxas that the main loop can use uniform registers again.",
        "it orders nothing, and is there for the machine code",
    ),
    (
        "fence_async_proxy();  // Makes the initialised barriers visible to TMA.",
        "CUDA's programming guide asks for it, but Triton's kernels go without, so it cannot be a finding",
    ),
];

/// A statement with one of these synchronises, and so must be among those that are tried.
const CALLS: [&str; 10] = [
    "__sync",
    ".wait(",
    ".arrive_",
    "wgmma_commit(",
    "wgmma_wait<",
    "tma_store_",
    "wgmma_fence(",
    "fence_async",
    "cluster_sync",
    "pipeline.advance",
];

#[test]
fn deleting_any_barrier_wait_or_fence_gives_a_finding() {
    let others = ["tuned_hopper_small", "tuned_hopper_f32_emulated"];
    let is_tried =
        |kernel: &Kernel| kernel.name() == kernel.entry() || others.contains(&kernel.name());
    let tried = variants().into_par_iter().with_max_len(1).filter(|(kernel, _)| is_tried(kernel));
    let surprises: Vec<_> =
        tried.flat_map(|(kernel, variant)| delete_each_in_turn(kernel, variant)).collect();
    assert!(surprises.is_empty(), "{surprises:#?}");
}

/// Whether this line of `tuned_hopper` is only for emulated f32, or only for the other types.
fn is_in_other_type(kernel: &Kernel, line: u32) -> bool {
    let before: Vec<_> = kernel.source().lines().take(line as usize).collect();
    let last = |text: &str| before.iter().rposition(|own| own.contains(text));
    match kernel.precision() {
        Precision::F32Emulated => {
            last("class TmaStores") > last("a_is_k_major(const")
                || last("!EMULATES &&") == Some(before.len() - 1)
        }
        _ => last("multiply<A_K_MAJOR, B_K_MAJOR>(corrections") == before.len().checked_sub(2),
    }
}

#[test]
fn deleting_a_barrier_of_the_kernels_that_copy_operands_gives_a_finding() {
    for (entry, product) in
        [("repack", "tuned_simt_tn"), ("split_f32", "tuned_hopper_f32_emulated")]
    {
        let (simulator, kernel) = (Simulator::default(), kernel::helper(entry, Precision::F32));
        let load = || LoadedKernel::load(&simulator, kernel).unwrap();
        let problem = Trial::Integers
            .problem(Case::plain(Shape::cube(64).unwrap()), named(product).precision());
        let all = load().function.0.synchronizations();
        assert_eq!(all.len(), if entry == "repack" { 1 } else { 2 });
        for deleted in all {
            let (mut faulty, helpers) = (load(), Rc::<Helpers<_>>::default());
            faulty.function.0.delete(deleted);
            helpers.kernels.borrow_mut().insert(kernel.name(), faulty.into());
            let launcher = Launcher::load_with(&simulator, named(product), &helpers).unwrap();
            assert_eq!(
                launcher.multiply(&simulator, &problem).unwrap_err().kind(),
                ErrorKind::Fault
            );
        }
    }
}

/// Returns those that are missed, or that are excused and yet not missed.
fn delete_each_in_turn(kernel: &Kernel, variant: &Variant) -> Vec<String> {
    let card = Card { multiprocessors: 1, ..Card::H100 };
    let load = |simulator: &Simulator| {
        Launcher::from(LoadedKernel::load_variant(simulator, kernel, variant).unwrap())
    };
    let simulator = Simulator::new(card);
    let intact = load(&simulator);
    // Every pipeline wraps around, and a persistent block takes several tiles. A tile is short enough
    // that `tuned_hopper` stores some of the last one's result during it, and some after it.
    let tiling = intact.kernel.tiling;
    let k = 7 * if tiling.box_rows.is_some() { 64 } else { 64 / kernel.precision().bytes() };
    let k = if tiling.is_matrix_vector() { 4100 } else { k };
    let streams = tiling.abilities.is_some_and(|own| own.stream_k_blocks > 0) && !tiling.persistent;
    // Then a tile ends in the stage in which the next one starts.
    let k = if streams { 12 * tiling.split_k_unit as usize } else { k };
    let tiles = if tiling.persistent || streams { 3 } else { 1 };
    let m = tiling.tile_rows * tiling.cluster() as u32 * tiles;
    let shape = Shape::new(m as usize, tiling.tile_cols as usize, k).unwrap();
    let problem =
        Trial::Integers.problem(Case { padded: true, ..Case::plain(shape) }, kernel.precision());
    // Only with Stream-K does a block of the other tuned kernels take several.
    let plan = Plan {
        split: if streams { Split::StreamK } else { Split::NONE },
        sms: 1 + u32::from(streams),
        plain: None,
    };
    // A kernel that takes every layout has a copy of its loop for each, and for unaligned rows.
    let transposed = Form { layout: Transposes::Tt, ..Form::default() };
    let aligned = [Form::default(), transposed];
    let forms = [aligned, aligned.map(|form| Form { padded: false, ..form })].concat();
    let count = if tiling.is_matrix_vector() { 4 } else { tiling.layouts().count().min(2) };
    let run = |launcher: &Launcher<_>| {
        forms[..count].iter().try_for_each(|&form| {
            let operands = Operands::upload(&simulator, std::slice::from_ref(&problem), form)?;
            launcher.enqueue_as(&simulator, operands.call(), &plan)
        })
    };
    run(&intact).unwrap();

    let all = intact.kernel.function.0.synchronizations();
    let text_of = |line: u32| kernel.source().lines().nth(line as usize - 1).unwrap().trim();
    let mut surprises = Vec::new();
    for &deleted in &all {
        let mut launcher = load(&simulator);
        launcher.kernel.function.0.delete(deleted);
        let outcome = run(&launcher);
        let found = outcome.is_err_and(|error| error.kind() == ErrorKind::Fault);
        let text = text_of(deleted.line);
        let call = text_of(deleted.kernel_line);
        let excused = NOT_MISSED.iter().any(|(listed, _)| *listed == call);
        if found == excused {
            surprises.push(format!("{}, {deleted:?}: {text}", describe(kernel, variant)));
        }
    }
    for (line, text) in (1..).zip(kernel.source().lines()) {
        let left_out = text.contains("constexpr (CLUSTER > 1)") && tiling.cluster() == 1
            || text.contains("what the next tile overwrites") && !streams
            || is_in_other_type(kernel, line);
        let is_definition = ["//", "__device__"].iter().any(|start| text.trim().starts_with(start));
        if !left_out && !is_definition && CALLS.iter().any(|call| text.contains(call)) {
            // In rung 12 this call is in a lambda, and its definition is in the same file. So it is
            // neither the outermost line nor the innermost, which is an operand's in the `asm`.
            let is_inlined_here = |tried: u32| {
                text.contains(".arrive_and_expect(")
                    && (tried - 2..=tried).any(|line| text_of(line).contains("arrive.expect_tx"))
            };
            assert!(
                all.iter().any(|tried| [tried.line, tried.kernel_line].contains(&line)
                    || is_inlined_here(tried.line)),
                "{}: {text}",
                kernel.name()
            );
        }
    }
    println!("{}: {} deleted", describe(kernel, variant), all.len());
    surprises
}
