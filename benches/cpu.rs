//! The top CPU rung beside matrixmultiply and OpenBLAS, as ratios taken in the same run.
//!
//! `OPENBLAS` names that library's file. Both peers fix their threads as they start, so each number
//! of threads gets a process of its own. Sizes on the command line replace the usual ones.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use gemmlab::linalg::{Element, Engine};
use libloading::{Library, Symbol};
use ndarray::Array2;
use ndarray::linalg::general_mat_mul;

const SIZES: [usize; 4] = [256, 1000, 2048, 4096];
const ROUNDS: usize = 7;
const CHILD: &str = "GEMMLAB_BENCH_CHILD";
// From cblas.h.
const ROW_MAJOR: i32 = 101;
const NO_TRANS: i32 = 111;

type Cblas<T> = unsafe extern "C" fn(
    i32,
    i32,
    i32,
    i32,
    i32,
    i32,
    T,
    *const T,
    i32,
    *const T,
    i32,
    T,
    *mut T,
    i32,
);

fn main() {
    let asked: Vec<usize> = env::args().filter_map(|argument| argument.parse().ok()).collect();
    if env::var_os(CHILD).is_some() {
        // SAFETY: OpenBLAS's initialisers have no preconditions.
        let library = env::var_os("OPENBLAS")
            .map(|path| unsafe { Library::new(path) }.expect("OPENBLAS names no library"));
        for &size in if asked.is_empty() { &SIZES[..] } else { &asked } {
            compare::<f32>(size, library.as_ref(), "sgemm");
            compare::<f64>(size, library.as_ref(), "dgemm");
        }
    } else if env::args().any(|argument| argument == "--bench") {
        summarize();
    }
}

fn summarize() {
    println!(
        "| threads | type | size | GFLOP/s | to matrixmultiply | to OpenBLAS |\n|---|---|---|---|---|---|"
    );
    let mut ratios = [Vec::new(), Vec::new()];
    for threads in ["1", "2"] {
        let mut child = Command::new(env::current_exe().unwrap());
        child
            .args(env::args().skip(1))
            .env(CHILD, "1")
            .env_remove("OPENBLAS_CORETYPE")
            .env_remove("OPENBLAS_L2_SIZE");
        let output = child
            .env("MATMUL_NUM_THREADS", threads)
            .env("OPENBLAS_NUM_THREADS", threads)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            println!("| {threads} | {} |", line.replace(' ', " | "));
            ratios
                .iter_mut()
                .zip(line.split(' ').skip(3))
                .for_each(|(all, ratio)| all.extend(ratio.parse::<f64>()));
        }
    }
    for (peer, ratios) in
        ["matrixmultiply", "OpenBLAS"].iter().zip(ratios).filter(|(_, ratios)| !ratios.is_empty())
    {
        let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
        println!(
            "to {peer}: {mean:.2} in geometric mean, and {:.2} at the lowest",
            ratios.into_iter().fold(f64::MAX, f64::min)
        );
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// The median over a tenth of a second, or one run if that is longer.
fn seconds(mut run: impl FnMut()) -> f64 {
    // The last contender's threads may still be spinning.
    thread::sleep(Duration::from_millis(150));
    let (start, mut times) = (Instant::now(), Vec::new());
    while start.elapsed() < Duration::from_millis(100) {
        let before = Instant::now();
        run();
        times.push(before.elapsed().as_secs_f64());
    }
    median(times)
}

fn compare<T: Element + From<i8>>(size: usize, library: Option<&Library>, routine: &str) {
    let small = |seed: usize| {
        Array2::from_shape_fn((size, size), |(row, col)| {
            <T as From<i8>>::from(((row * 31 + col * seed) % 7) as i8 - 3)
        })
    };
    let (a, b, engine, n) = (small(5), small(3), Engine::cpu(), size as i32);
    // SAFETY: the signature is the one in cblas.h. SciPy's build puts a prefix before each name.
    let cblas: Option<Symbol<'_, Cblas<T>>> = library.map(|library| unsafe {
        library
            .get(format!("scipy_cblas_{routine}"))
            .or_else(|_| library.get(format!("cblas_{routine}")))
            .unwrap()
    });

    let (mut results, mut rounds) =
        ([small(1), small(1), small(1)], [Vec::new(), Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        let [ours, baseline, openblas] = &mut results;
        rounds[0].push(seconds(|| engine.gemm(T::one(), &a, &b, T::zero(), ours).unwrap()));
        // This is ndarray's call of matrixmultiply.
        rounds[1].push(seconds(|| general_mat_mul(T::one(), &a, &b, T::zero(), baseline)));
        if let Some(cblas) = &cblas {
            // SAFETY: each matrix has n × n elements, row after row.
            let run = || unsafe {
                cblas(
                    ROW_MAJOR,
                    NO_TRANS,
                    NO_TRANS,
                    n,
                    n,
                    n,
                    T::one(),
                    a.as_ptr(),
                    n,
                    b.as_ptr(),
                    n,
                    T::zero(),
                    openblas.as_mut_ptr(),
                    n,
                )
            };
            rounds[2].push(seconds(run));
        }
        assert!(ours == baseline && (cblas.is_none() || ours == openblas), "the results differ");
    }
    // A busy neighbour only ever slows a round down, so each contender's best is compared.
    let [own, baseline, openblas] = rounds.map(|times| times.into_iter().reduce(f64::min));
    let own = own.expect("there is a round");
    let shown =
        |time: Option<f64>| time.map_or("-".to_owned(), |time| format!("{:.2}", time / own));
    println!(
        "{} {size} {:.0} {} {}",
        std::any::type_name::<T>(),
        2.0 * (size as f64).powi(3) / own / 1e9,
        shown(baseline),
        shown(openblas)
    );
}
