//! Seeded property tests: no text makes the simulator panic, and rounding is exact.

use half::{bf16, f16};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::alu::rounding::{Exact, Rounding};
use super::types::Type;
use super::*;
use crate::types::TensorMap;

pub fn config(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(11);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// The ladder's PTX without its comments and line information, so that edits land on code.
fn corpus() -> Vec<&'static str> {
    let is_code = |line: &&str| {
        !["//", ".loc", ".b8"].iter().any(|start| line.trim_start().starts_with(start))
    };
    let code = |ptx: &str| &*ptx.lines().filter(is_code).collect::<Vec<_>>().join("\n").leak();
    crate::ladder().map(|rung| code(rung.ptx())).collect()
}

/// Parses, lowers and runs `text`, with the arguments of a small GEMM.
fn attempt(text: &str) -> Result<Outcome, Error> {
    let module = Module::parse(text)?;
    let program = Program::new(&module, module.kernel_names().next().unwrap_or(""))?;
    let (mut memory, mut box_rows) = (Memory::default(), [128, 64].into_iter());
    let mut argument = |parameter: &Parameter| match parameter.bytes {
        8 => memory.allocate_from("matrix", vec![0; 4096]).unwrap().to_le_bytes().to_vec(),
        TensorMap::BYTES => {
            let address = memory.allocate_from("matrix", vec![0; 128]).unwrap();
            let box_size = [box_rows.next().unwrap_or(1), 64];
            let map = TensorMap::of_matrix(address, 2, [8, 8], 16, box_size, 128);
            map.encode().unwrap().to_vec()
        }
        bytes => 8_u8.to_le_bytes().into_iter().chain(std::iter::repeat(0)).take(bytes).collect(),
    };
    let arguments: Vec<_> = program.parameters.iter().map(&mut argument).collect();
    let threads = program.max_threads.filter(|_| program.analysis.has_wgmma).unwrap_or([128, 1, 1]);
    let launch = Launch {
        grid: program.cluster_size(),
        block: Dim3(threads),
        dynamic_shared_bytes: 200_000,
    };
    run(
        &program,
        launch,
        &arguments,
        &mut memory,
        &Options { max_steps: 20_000, ..Options::default() },
    )
}

const ODD_WORDS: &[&str] = &[
    "",
    "0",
    "-1",
    "4294967295",
    "18446744073709551615",
    "0f7FC00000",
    "_",
    "%tid.x",
    "{",
    "}",
    "[",
    "]",
    "{}",
    "|",
    "!",
    "@",
    "u8",
    "s64",
    "f16x2",
    "pred",
    "v4",
    "shared",
    "local",
    "é",
    "\"",
];

#[test]
fn truncated_ptx_is_refused() {
    proptest!(config(300), |(ptx in select(corpus()), cut: Index)| {
        let end = ptx.rfind("\n}").unwrap().min(ptx.find(".file").unwrap() - 4);
        prop_assert!(attempt(&ptx[..cut.index(end)]).is_err());
    });
}

#[test]
fn mutated_ptx_runs_or_is_refused() {
    let edit = (any::<Index>(), any::<Index>(), proptest::option::weighted(0.3, select(ODD_WORDS)));
    let ran = std::cell::Cell::new(0);
    proptest!(config(1500), |(ptx in select(corpus()), edits in proptest::collection::vec(edit, 1..3))| {
        let separator = |c: char| c.is_whitespace() || ".,;[]+".contains(c);
        let mut words: Vec<_> = ptx.split_inclusive(separator).filter(|word| word.trim() != "").collect();
        for (at, from, odd) in edits {
            let at = at.index(words.len());
            // A word that starts and ends alike is most likely to get past the parser.
            let ends = |word: &str| (word.chars().next(), word.chars().last());
            let alike: Vec<_> = words.iter().copied().filter(|word| ends(word) == ends(words[at])).collect();
            words[at] = odd.unwrap_or(alike[from.index(alike.len())]);
        }
        match attempt(&words.join(" ").replace(". ", ".")) {
            Ok(_) => ran.set(ran.get() + 1),
            Err(error) => prop_assert!(error.to_string().len() < 300),
        }
    });
    assert!(ran.get() > 200, "only {} mutants ran", ran.get());
}

proptest! {
    #![proptest_config(config(20_000))]

    #[test]
    fn rounding_to_nearest_is_what_the_cpu_does(bits: [u32; 3]) {
        let [a, b, c] = bits.map(f32::from_bits);
        let nearest = |exact: Exact, ty| exact.round(ty, Rounding::NearestEven);
        for (exact, native) in [
            (Exact::multiply_add(a.into(), b.into(), c.into()), a.mul_add(b, c)),
            (Exact::quotient(a.into(), b.into()), a / b),
            (Exact::root(a.into()), a.sqrt()),
        ] {
            prop_assert!(native.is_nan() || nearest(exact, Type::F32) == u64::from(native.to_bits()));
        }
        if !a.is_nan() {
            prop_assert_eq!(nearest(f64::from(a).into(), Type::F16), u64::from(f16::from_f32(a).to_bits()));
            prop_assert_eq!(nearest(f64::from(a).into(), Type::Bf16), u64::from(bf16::from_f32(a).to_bits()));
        }
    }

    #[test]
    fn rounding_up_and_down_enclose_the_exact_sum(a in -1_i64 << 52..1 << 52, b in -1_i64 << 52..1 << 52, shift in 0..60) {
        let exact = (i128::from(a) << shift) + i128::from(b);
        let sum = Exact::sum(a as f64 * 2_f64.powi(shift), b as f64);
        let [down, up] = [Rounding::Down, Rounding::Up].map(|mode| f64::from_bits(sum.round(Type::F64, mode)));
        prop_assert!(down as i128 <= exact && exact <= up as i128);
        prop_assert_eq!(up, if down as i128 == exact { down } else { down.next_up() });
    }
}
