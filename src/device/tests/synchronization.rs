//! No kernel has a barrier, wait or fence whose loss the simulator would miss.

use super::*;

/// Synchronisation that the simulator does not miss, and why it stays.
const NOT_MISSED: [(&str, &str); 1] = [(
    "fence_async_proxy();  // Makes the initialised barriers visible to TMA.",
    "CUDA's programming guide asks for it, but Triton's kernels go without, so it cannot be a finding",
)];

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
    let is_tried =
        |kernel: &Kernel| kernel.name() == kernel.entry() || kernel.name() == "tuned_hopper_small";
    let tried = variants().into_par_iter().with_max_len(1).filter(|(kernel, _)| is_tried(kernel));
    let surprises: Vec<_> =
        tried.flat_map(|(kernel, variant)| delete_each_in_turn(kernel, variant)).collect();
    assert!(surprises.is_empty(), "{surprises:#?}");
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
    let m = tiling.tile_rows * tiling.cluster() as u32 * if tiling.persistent { 3 } else { 1 };
    let shape = Shape::new(m as usize, tiling.tile_cols as usize, k).unwrap();
    let problem = Trial::Integers.problem(Case::plain(shape), kernel.precision());
    intact.multiply(&simulator, &problem).unwrap();

    let all = intact.kernel.function.0.synchronizations();
    let text_of = |line: u32| kernel.source().lines().nth(line as usize - 1).unwrap().trim();
    let mut surprises = Vec::new();
    for &deleted in &all {
        let mut launcher = load(&simulator);
        launcher.kernel.function.0.delete(deleted);
        let outcome = launcher.multiply(&simulator, &problem);
        let found = outcome.is_err_and(|error| error.kind() == ErrorKind::Fault);
        let text = text_of(deleted.line);
        let call = text_of(deleted.kernel_line);
        let excused = NOT_MISSED.iter().any(|(listed, _)| *listed == call);
        if found == excused {
            surprises.push(format!("{}, {deleted:?}: {text}", describe(kernel, variant)));
        }
    }
    for (line, text) in (1..).zip(kernel.source().lines()) {
        let left_out = text.contains("constexpr (CLUSTER > 1)") && tiling.cluster() == 1;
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
