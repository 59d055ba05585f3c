use proptest::prelude::*;

use super::counts::{Grid, Phase};
use super::frequency::{Frequency, frequencies};
use super::schedule::timings;
use super::*;
use crate::kernel::builds;
use crate::sim::{Cost, Counters, OpKind};
use crate::tool::explain::profile_rung;
use crate::tool::nvcc::machine_code::{Instruction, MachineCode, Unit};
use crate::{Shape, ladder};

const ONE_WARP: Frequency = Frequency { executions: 1.0, warps: 1.0 };

fn counts_of(rung: &str, size: usize, card: Card) -> Counts {
    let rung = ladder().find(|kernel| kernel.name() == rung).unwrap();
    profile_rung(rung, Shape::cube(size).unwrap(), card).unwrap().prediction.counts
}

fn ms(counts: &Counts, card: Card) -> f64 {
    time(counts, &card, &CALIBRATION.fitted, None).ms
}

/// One warp, whose line 1 is a load that misses L1 and whose line 2 is a copy, each run 64 times.
fn work() -> Work {
    let counters = Counters { global_load_requests: 64, ..Counters::default() };
    let cost = |operation| Cost {
        operation,
        executions: 64,
        warps: 1,
        counters,
        l1_misses: 256,
        ..Cost::default()
    };
    let load = OpKind::Access { bytes: 4, joined_bytes: 4, store: false };
    Work { lines: [(1, cost(load)), (2, cost(OpKind::Copy))].into(), ..Work::default() }
}

/// `text` is machine code as the snapshot writes it.
fn global_waits(text: &str) -> f64 {
    let code = text.parse::<MachineCode>().unwrap().instructions;
    let frequencies = frequencies(&code, &work(), ONE_WARP);
    let each = timings(&code, &frequencies, &work()).into_iter().zip(frequencies);
    each.map(|(timing, frequency)| timing.global_waits * frequency.executions).sum()
}

#[test]
fn a_load_is_waited_for_unless_enough_work_comes_between() {
    let with_work = |cycles| {
        global_waits(&format!("o0,1,1 m1,1,1,0,0,1,4 f0,1,{cycles} f0,1,1,0,1 j0,1,1,0,0,0,1"))
    };
    assert!((with_work(1) - 64.0).abs() < 1.0);
    assert!((with_work(200) - 32.0).abs() < 1.0);
    assert_eq!(with_work(400), 0.0);
}

#[test]
fn each_stage_of_a_pipeline_hides_more_of_its_copies() {
    let in_flight = |groups| {
        global_waits(&format!("o0,1,1 c2,1,1 g0,1,1 w0,1,1,0,0,0,{groups} f0,1,150 j0,1,1,0,0,0,1"))
    };
    let waits = [0, 1, 3].map(in_flight);
    assert!(waits[0] > 63.0 && waits[1] < 0.7 * waits[0] && waits[2] == 0.0, "{waits:?}");
}

#[test]
fn an_unrolled_loop_takes_its_share_and_its_remainder_none() {
    let load = "m1,1,1,0,0,0,4 ";
    let code: MachineCode =
        format!("i1,1,1 {}j0,1,1,0,0,0,1 {load}j0,1,1,0,0,0,6", load.repeat(4)).parse().unwrap();
    let executions: Vec<_> = frequencies(&code.instructions, &work(), ONE_WARP)
        .iter()
        .map(|own| own.executions)
        .collect();
    // The first instruction was hoisted out of the loop, and still has its line.
    assert_eq!(executions, [1.0, 16.0, 16.0, 16.0, 16.0, 16.0, 0.0, 0.0]);
}

#[test]
fn a_listing_gives_units_stalls_scoreboards_and_bank_conflicts() {
    let listing = "
.text.k:
	//## File \".nv_debug_ptx_txt\", line 7
.L_x_0:
        /*0000*/    @P0 LDS.128 R4, [R2] ;       /* 0x0000000002047984 */
                                                 /* 0x000e640000000c00 */
        /*0010*/        FFMA R8, R4.reuse, R6, R8 ; /* 0x0000000604087223 */
                                                 /* 0x002fe20000000008 */
        /*0020*/        FFMA R9, R4, R6, R9 ;    /* 0x0000000604097223 */
                                                 /* 0x000fc80000000009 */
        /*0030*/        BRA `(.L_x_0) ;          /* 0xffffffc000007947 */
                                                 /* 0x000fea000383ffff */";
    let expected = [
        Instruction { cycles: 2, sets: 2, ..Instruction::new(Unit::Memory, 7, 16) },
        Instruction {
            count: 2,
            cycles: 5,
            bank_cycles: 3 + 1,
            waits: 2,
            ..Instruction::new(Unit::Float, 7, 0)
        },
        Instruction { cycles: 5, ..Instruction::new(Unit::Branch, 7, 0) },
    ];
    assert_eq!(MachineCode::of_listing(listing, "k").unwrap().instructions, expected);
    assert_eq!(MachineCode::of_listing(listing, "other"), None);
}

#[test]
fn every_build_ships_machine_code_that_does_all_its_arithmetic() {
    for kernel in builds() {
        let snapshot = kernel.variants.last().unwrap();
        let code = snapshot.machine_code_on(90).unwrap_or_else(|| panic!("{}", kernel.name()));
        assert_eq!(code.to_string().parse(), Ok(code));
    }
    for rung in ladder().filter(|rung| rung.precision() == crate::Precision::F32).skip(2) {
        let counts = counts_of(rung.name(), 512, Card::A6000);
        let issued = counts.total(|phase| phase.float) * counts.grid.blocks * 32.0;
        // The pipe does some address arithmetic too.
        assert!((1.0..1.4).contains(&(issued / 512_f64.powi(3))), "{}: {issued}", rung.name());
    }
}

#[test]
fn one_block_past_a_full_wave_costs_a_good_part_of_another() {
    let Counts { grid, phases } = counts_of("register_2d", 1024, Card::A100);
    let wave = grid.resident_blocks * f64::from(Card::A100.multiprocessors);
    let with =
        |blocks| ms(&Counts { grid: Grid { blocks, ..grid }, phases: phases.clone() }, Card::A100);
    assert!(with(wave + 1.0) > 1.4 * with(wave) && with(wave - 1.0) > 0.99 * with(wave));
}

#[test]
fn tiles_that_overflow_l2_are_read_from_dram_again() {
    let counts = counts_of("shared_tile", 1024, Card::T4);
    let dram = |l2_mb| memory::Traffic::of(&counts, &Card { l2_mb, ..Card::T4 }, 1.0).dram;
    let matrices = 3.0 * 4.0 * 1024.0 * 1024.0;
    assert!((dram(64.0) / matrices - 1.0).abs() < 0.01);
    assert!(dram(0.5) > 5.0 * matrices);
}

fn any_code() -> impl Strategy<Value = MachineCode> {
    let word = ("[fmcgwbjplu]", 0..4_u32, 0..20_u32, 0..64_u32, 0..64_u32, 0..45_u32);
    let word = word.prop_map(|(unit, line, cycles, waits, sets, operand)| {
        format!("{unit}{line},1,{cycles},0,{waits},{sets},{operand}")
    });
    prop::collection::vec(word, 0..40).prop_map(|words| words.join(" ").parse().unwrap())
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_control_flow_gives_finite_waits(code in any_code()) {
        let waits = global_waits(&code.to_string());
        prop_assert!(waits.is_finite() && waits >= 0.0);
    }

    #[test]
    fn no_text_makes_the_readers_panic(text in r#"((/\*0\*/|@P0 |BRA `\(|LDS|FFMA R|0x|[0-9a-f]{16}|é|[;:, \n]|\.nv_debug_ptx_txt", line 1)){0,30}"#) {
        MachineCode::of_listing(&format!("\n.text.k:\n{text}"), "k");
        text.parse::<MachineCode>().ok();
    }

    #[test]
    fn more_work_never_takes_less_time(
        card in prop::sample::select(Card::ALL),
        blocks in 1..5000_u32,
        resident in 1..8_u32,
        [float, wavefronts, passes, waits] in prop::array::uniform4(0.0..1e5),
    ) {
        let grid = Grid {
            blocks: blocks.into(), warps_per_block: 4.0, resident_blocks: resident.into(), imbalance: 1.0,
            blocks_per_cluster: 1.0, clusters_in_row: blocks.into(), ..Grid::default()
        };
        let phase = Phase {
            instructions: float, float, shared_wavefronts: wavefronts, l1_passes: passes, global_waits: waits / 100.0,
            ..Phase::default()
        };
        let [once, twice] = [1, 2].map(|times| ms(&Counts { grid, phases: vec![phase; times] }, card));
        prop_assert!(0.0 < once && once <= twice && twice <= 2.05 * once, "{once} {twice}");
    }
}
