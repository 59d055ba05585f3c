//! The tuned kernels in every layout and type of C, on batches, unaligned rows and Stream-K.

use super::*;
use crate::verify::verify_batch;

const NARROW: [Precision; 2] = [Precision::F16, Precision::Bf16];

fn case(m: usize, n: usize, k: usize, beta: f32, padded: bool) -> Case {
    Case { shape: Shape { m, n, k }, alpha: -2.0, beta, padded }
}

fn check_form(sms: u32, kernel: &Kernel, split: Split, form: Form, cases: &[Case]) {
    let simulator = Simulator::new(Card { multiprocessors: sms, ..Card::H100 });
    let launcher = Launcher::load(&simulator, kernel).unwrap();
    for &case in cases {
        let multiply =
            |problems: &[_]| (&launcher, split).multiply_batch(&simulator, problems, form);
        verify_batch(case, kernel.precision(), form, multiply)
            .unwrap_or_else(|error| panic!("{} with {split:?}, {form:?}: {error}", kernel.name()));
    }
}

/// Each build in each layout that it reads without a copy, with each type of C.
fn forms_of(kernel: &'static Kernel) -> Vec<(&'static Kernel, Form)> {
    let narrow = NARROW.into_iter().filter(|_| kernel.precision() != Precision::F64);
    let c_types: Vec<_> = narrow.chain([Precision::F32]).collect();
    let in_layout =
        |layout| c_types.iter().map(move |&c_type| Form { layout, c_type, ..Form::default() });
    kernel.tiling().unwrap().layouts().flat_map(in_layout).map(|form| (kernel, form)).collect()
}

fn tuned() -> impl Iterator<Item = &'static Kernel> {
    builds().filter(|kernel| kernel.is_tuned())
}

/// The first has a whole tile that TMA can store, and the second ends within a vector.
#[test]
fn every_tuned_build_is_correct_in_each_of_its_layouts_and_types_of_c() {
    let all: Vec<_> = tuned().flat_map(forms_of).collect();
    all.into_par_iter().with_max_len(1).for_each(|(kernel, form)| {
        let simulator = Simulator::new(TINY_H100);
        let launcher = Launcher::load(&simulator, kernel).unwrap();
        let wide = launcher.kernel.tiling.tile_cols.max(8) as usize;
        for case in [case(67, wide, 70, 0.0, false), case(19, 11, 35, 1.0, true)] {
            let multiply = |problems: &[_]| launcher.multiply_batch(&simulator, problems, form);
            (Trial::Integers.run_batch(case, kernel.precision(), form, multiply))
                .unwrap_or_else(|error| panic!("{}, {form:?}: {error}", kernel.name()));
        }
    });
}

#[test]
#[ignore = "needs two minutes"]
fn every_tuned_build_is_correct_on_the_edge_case_shapes_in_each_of_those_forms() {
    let all: Vec<_> =
        tuned().flat_map(forms_of).filter(|(_, form)| *form != Form::default()).collect();
    all.into_par_iter().with_max_len(1).for_each(|(kernel, form)| {
        let simulator = Simulator::new(TINY_H100);
        let launcher = Launcher::load(&simulator, kernel).unwrap();
        for case in fixed_cases() {
            let multiply = |problems: &[_]| launcher.multiply_batch(&simulator, problems, form);
            (Trial::Integers.run_batch(case, kernel.precision(), form, multiply))
                .unwrap_or_else(|error| panic!("{}, {form:?}: {error}", kernel.name()));
        }
    });
}

/// A rung has none of this itself, so the launcher's copies and second launch do it all.
#[test]
fn random_batches_with_any_rows_are_correct_however_k_is_divided() {
    let others =
        ["tensor_cores", "clusters", "gemm_f64", "tuned_hopper_f32_emulated", "tuned_hopper_tf32"];
    let kernels: Vec<_> = files().filter(|own| own.is_tuned()).chain(others.map(named)).collect();
    kernels.into_par_iter().with_max_len(1).enumerate().for_each(|(seed, kernel)| {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(seed as u64);
        for turn in 0..6 {
            let mut size = |most: usize| {
                if random.random_ratio(1, 5) { 1 } else { random.random_range(1..most) }
            };
            let (m, n, k) = (size(70), size(70), size(300));
            let is_narrow = random.random() && kernel.precision() != Precision::F64;
            let form = Form {
                layout: Transposes::ALL[turn % 4],
                c_type: if is_narrow { NARROW[turn % 2] } else { Precision::F32 },
                batch: random.random_range(1..4),
                padded: random.random(),
            };
            let case = case(m, n, k, f32::from(random.random::<bool>()), random.random());
            let split = [Split::NONE, Split::Slices(3), Split::StreamK][turn % 3];
            check_form(8, kernel, split, form, &[case]);
        }
    });
}

/// Some tiles are whole, and some shares have parts of two tiles.
#[test]
fn stream_k_covers_each_step_of_each_tile_once() {
    let streams = |kernel: &&Kernel| {
        kernel.precision() != Precision::Bf16
            && kernel.tiling_on(90).unwrap().abilities.unwrap().stream_k_blocks > 0
    };
    tuned().filter(streams).collect::<Vec<_>>().into_par_iter().with_max_len(1).for_each(
        |kernel| {
            let tiling = kernel.tiling_on(90).unwrap();
            let sms = 3 * tiling.cluster() as u32;
            let workers = 3 * tiling.abilities.unwrap().stream_k_blocks as usize;
            let case = case(
                9,
                tiling.tile_cols as usize - 3,
                7 * tiling.split_k_unit as usize - 1,
                1.0,
                true,
            );
            let case =
                Case { beta: f32::from(kernel.precision() != Precision::F32Emulated), ..case };
            let form = Form {
                layout: tiling.layouts().next().unwrap(),
                batch: 2 * workers - 1,
                ..Form::default()
            };
            let sharing = tiling.sharing(case.shape, form.batch, sms).unwrap();
            assert_eq!((sharing.whole_waves, sharing.sharers), (1, sharing.shared_tiles + 1));

            let simulator = Simulator::new(Card { multiprocessors: sms, ..Card::H100 });
            let gemm = (&Launcher::load(&simulator, kernel).unwrap(), Split::StreamK);
            let multiply = |problems: &[_]| gemm.multiply_batch(&simulator, problems, form);
            (Trial::Integers.run_batch(case, kernel.precision(), form, multiply))
                .unwrap_or_else(|error| panic!("{}: {error}", kernel.name()));
        },
    );
}

#[test]
fn stream_k_finds_its_tiles_where_the_order_turns_back() {
    let case = case(128 * 17 + 1, 260, 40, 0.0, false);
    let kernel = named("tuned_simt_medium");
    assert_eq!(kernel.tiling().unwrap().sharing(case.shape, 1, 4).unwrap().shared_tiles, 6);
    let simulator = Simulator::new(Card { multiprocessors: 4, ..Card::H100 });
    let gemm = (&Launcher::load(&simulator, kernel).unwrap(), Split::StreamK);
    Trial::Integers
        .run(case, Precision::F32, |problem| gemm.multiply(&simulator, problem))
        .unwrap();
}

#[test]
fn an_operand_is_copied_only_if_its_kernel_cannot_read_it() {
    let launches = |name, layout, padded| {
        let (dry_run, kernel) = (Simulator::dry_run(Card::H100), named(name));
        let form = Form { layout, padded, ..Form::default() };
        let call = Call::in_form(Shape::cube(255).unwrap(), kernel.precision(), form);
        Launcher::load(&dry_run, kernel).unwrap().enqueue(&dry_run, call).unwrap();
        dry_run.into_launches().0.len()
    };
    for layout in Transposes::ALL {
        assert_eq!(launches("tuned_hopper_bf16", layout, true), 1);
        assert_eq!(launches("tuned_hopper_bf16", layout, false), 2);
        assert_eq!(launches("tuned_gemv_bf16", layout, false), 1);
    }
    assert_eq!(launches("tuned_simt_nt", Transposes::Nt, false), 1);
    assert_eq!(launches("tuned_simt", Transposes::Nn, false), 2);
    assert_eq!(launches("tuned_hopper_tf32", Transposes::Nt, true), 1);
    assert_eq!(launches("tuned_hopper_tf32", Transposes::Nn, true), 2);
}
