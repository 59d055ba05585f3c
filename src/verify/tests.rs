//! Every check of the verifier can fail, and none fails a correct product.

use super::*;
use crate::device::{Gemm, Launcher, Simulator};
use crate::kernel::nvcc::{Nvcc, output_of};
use crate::{CpuRung, ErrorKind, Kernel, Shape};

fn plain(shape: &str) -> Case {
    Case::plain(shape.parse().unwrap())
}

/// Large enough for Freivalds' check and sampling.
const LARGE: &str = "400x400x300";

fn assert_rejected(outcome: Result<()>, words: &[&str]) {
    let message = outcome.expect_err("the mistake went unnoticed").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "expected {words:?} in: {message}");
}

/// The CPU's product with one element changed, in the trials that `when` picks.
fn with_one_change(
    shape: &str,
    (row, col): (usize, usize),
    change: fn(f64) -> f64,
    when: fn(&Problem) -> bool,
) -> Result<()> {
    verify(plain(shape), Precision::F32, |problem| {
        let mut c = CpuRung::Baseline.multiply(problem);
        if when(problem) {
            c[row * problem.c.ld + col] = change(c[row * problem.c.ld + col]);
        }
        Ok(c)
    })
}

fn is_random(problem: &Problem) -> bool {
    problem.a.data[0].fract() != 0.0
}

#[test]
fn the_cpu_baseline_passes_in_every_precision_and_at_long_k() {
    for case in edge_cases().into_iter().chain([plain(LARGE), plain("3x2x3000000")]) {
        for precision in
            Precision::ALL.into_iter().filter(|precision| !precision.is_f32_on_tensor_cores())
        {
            verify(case, precision, |problem| Ok(CpuRung::Baseline.multiply(problem))).unwrap();
        }
    }
}

#[test]
fn integer_sums_are_compared_exactly_at_any_size() {
    for shape in ["20x20x20", LARGE] {
        assert_rejected(
            with_one_change(shape, (7, 11), |value| value + 1.0, |_| true),
            &["small integers", "C[7][11]"],
        );
        assert_rejected(
            with_one_change(shape, (7, 11), |value| (value as f32).next_up().into(), |_| true),
            &["small integers", "C[7][11]"],
        );
    }
}

#[test]
fn sampling_covers_every_edge() {
    for at in [(0, 123), (399, 123), (123, 0), (123, 399)] {
        let element = format!("C[{}][{}]", at.0, at.1);
        assert_rejected(
            with_one_change(LARGE, at, |value| value * 1.001, is_random),
            &["random numbers", &element],
        );
    }
}

#[test]
fn nan_never_passes_even_where_nothing_is_sampled() {
    assert_rejected(
        with_one_change(LARGE, (123, 45), |_| f64::NAN, is_random),
        &["C[123][45] is NaN"],
    );
}

#[test]
fn padding_must_keep_its_exact_bits() {
    assert_rejected(
        with_one_change("5x5x5", (2, 6), |_| f64::NAN, |_| true),
        &["C[2][6] was written"],
    );
}

#[test]
fn only_a_small_k_exposes_tf32_at_long_k() {
    let outcome = verify(plain("16x16x4096"), Precision::F32, |problem| {
        let mut rounded = problem.clone();
        for value in rounded.a.data.iter_mut().chain(&mut rounded.b.data) {
            *value = f32::from_bits(((*value as f32).to_bits() + 0x1000) & !0x1fff).into();
        }
        Ok(CpuRung::Baseline.multiply(&rounded))
    });
    assert_rejected(outcome, &["small k"]);
}

#[test]
fn tf32_and_3xtf32_are_each_held_to_their_own_tolerance() {
    let keeping = |fraction_bits: u32, precision| {
        verify(plain("16x16x8"), precision, |problem| {
            let mut cut = problem.clone();
            for value in cut.a.data.iter_mut().chain(&mut cut.b.data) {
                *value =
                    f32::from_bits((*value as f32).to_bits() & !0 << (23 - fraction_bits)).into();
            }
            Ok(CpuRung::Baseline.multiply(&cut))
        })
    };
    keeping(10, Precision::Tf32).unwrap();
    assert_rejected(keeping(8, Precision::Tf32), &["tf32 explains at most"]);
    keeping(22, Precision::Tf32x3).unwrap();
    assert_rejected(keeping(17, Precision::Tf32x3), &["3xtf32 explains at most"]);
}

#[test]
fn a_product_of_the_transposes_is_not_the_product() {
    let swapped = |problem: &Problem| {
        Ok(CpuRung::Baseline.multiply(&Problem {
            a: problem.b.clone(),
            b: problem.a.clone(),
            ..problem.clone()
        }))
    };
    assert_rejected(verify(plain("8"), Precision::F32, swapped), &["small integers"]);
}

#[test]
#[ignore = "needs nvcc"]
fn each_broken_kernel_fails_the_check_that_is_there_for_it() {
    let output = tempfile::NamedTempFile::new().unwrap();
    let nvcc = Nvcc::find().unwrap().expect("no nvcc");
    output_of(&mut nvcc.command("tests/kernels/broken.cu".as_ref(), "sm_75", output.path()))
        .unwrap();
    let ptx = std::fs::read_to_string(output.path()).unwrap();
    let run = |name, case| {
        let simulator = Simulator::default();
        let launcher =
            Launcher::load(&simulator, &Kernel::from_ptx(&Kernel::named(name), ptx.clone()))
                .unwrap();
        verify(case, Precision::F32, |problem| launcher.multiply(&simulator, problem))
    };

    let partial =
        Case { shape: Shape::new(9, 7, 20).unwrap(), alpha: 1.0, beta: 0.0, padded: true };
    let expectations: [(_, _, &[&str]); 12] = [
        ("last_term_dropped", partial, &["small integers", "C[0][0]"]),
        (
            "ldb_ignored",
            Case { shape: Shape::new(9, 8, 2).unwrap(), ..partial },
            &["small integers"],
        ),
        ("beta_ignored", Case { beta: 1.0, ..partial }, &["small integers", "C[0][0]"]),
        ("c_read_at_beta_zero", partial, &["C[0][0] is NaN"]),
        ("padding_used", partial, &["C[0][0] is NaN"]),
        ("padding_written", partial, &["C[0][7] was written"]),
        ("corner_unwritten", partial, &["C[8][6] was never written"]),
        ("one_element_off", plain(LARGE), &["small integers", "C[133][133]"]),
        ("inputs_truncated", partial, &["random numbers"]),
        ("inputs_truncated", plain(LARGE), &["random numbers"]),
        ("tf32_inputs", plain("8x8x4096"), &["small k"]),
        ("f16_accumulator", partial, &["rounding explains at most"]),
    ];
    for (name, case, words) in expectations {
        run("correct", case).unwrap();
        assert_rejected(run(name, case), words);
    }
    let error = run("rows_unguarded", partial).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Fault
            && error.to_string().contains("out-of-bounds at broken.cu:"),
        "{error}"
    );
}
