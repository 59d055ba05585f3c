use rayon::prelude::*;

use super::table::Table;
use super::*;
use crate::device::Simulator;
use crate::types::Transposes;
use crate::verify::{Case, edge_cases, verify, verify_batch};

fn call(precision: Precision, shape: &str) -> Call {
    Call::in_form(shape.parse().unwrap(), precision, Form::default())
}

fn choice(card: Card, precision: Precision, shape: &str) -> String {
    let auto = Auto::new(&Simulator::new(card), precision).unwrap();
    auto.choice(call(precision, shape)).unwrap().to_string()
}

fn named(name: &str) -> &'static Kernel {
    products().find(|kernel| kernel.name() == name).unwrap()
}

fn among(simulator: &Simulator, kernels: &[&'static Kernel]) -> Auto<Simulator> {
    Auto::among(simulator, kernels[0].precision(), &Rc::default(), kernels.iter().copied()).unwrap()
}

#[test]
fn it_is_correct_on_the_edge_case_shapes_on_every_kind_of_card() {
    use Precision::*;
    let long = Case { beta: 0.5, ..Case::plain(Shape::new(9, 17, 3001).unwrap()) };
    let kinds = [
        (Card::V100, F16),
        (Card::T4, F16),
        (Card::L4, Bf16),
        (Card::H100, F32),
        (Card::H100, Bf16),
        (Card::L4, F64),
        (Card::A100, F64),
        (Card::A100, Tf32x3),
        (Card::H100, F32Emulated),
    ];
    kinds.into_par_iter().for_each(|(card, precision)| {
        let simulator = Simulator::new(card);
        let auto = Auto::new(&simulator, precision).unwrap();
        for case in edge_cases().into_iter().chain([long]) {
            verify(case, precision, |problem| auto.multiply(&simulator, problem)).unwrap();
        }
        let form = Form { layout: Transposes::Tn, batch: 2, padded: false, ..Form::default() };
        let multiply = |problems: &[_]| auto.multiply_batch(&simulator, problems, form);
        verify_batch(Case::plain(Shape::new(35, 79, 19).unwrap()), precision, form, multiply)
            .unwrap();
        assert_eq!(auto.take_warnings(), [""; 0]);
        assert_eq!(
            auto.choice(call(precision, "9x17x3001")).unwrap().split != Split::NONE,
            card != Card::V100 && (card, precision) != (Card::L4, F64)
        );
    });
}

#[test]
fn a_large_product_gets_the_fastest_family_that_the_card_runs() {
    for (card, precision, entry) in [
        (Card::V100, Precision::F32, "tuned_simt"),
        (Card::V100, Precision::F16, "tensor_cores"),
        (Card::T4, Precision::F16, "tuned_mma"),
        (Card::A100, Precision::Bf16, "tuned_mma"),
        (Card::L4, Precision::Bf16, "tuned_mma"),
        (Card::H100, Precision::F32, "tuned_simt"),
        (Card::H100, Precision::Bf16, "tuned_hopper"),
        (Card::V100, Precision::F64, "gemm_f64"),
        (Card::L4, Precision::F64, "gemm_f64"),
        (Card::RTX5090, Precision::F64, "gemm_f64"),
        (Card::A100, Precision::F64, "tuned_f64"),
        (Card::H100, Precision::F64, "tuned_f64"),
        (Card::A100, Precision::Tf32, "tuned_tf32"),
        (Card::H100, Precision::Tf32, "tuned_hopper"),
        (Card::H100, Precision::Tf32x3, "tuned_tf32"),
        (Card::H100, Precision::F32Emulated, "tuned_hopper"),
    ] {
        let chosen = Choice::from(choice(card, precision, "8192"));
        assert_eq!(named(&chosen.kernel).entry(), entry, "{precision} on the {}", card.name);
    }
    for (card, precision, needs) in [
        (Card::T4, Precision::Bf16, "8.0 or later"),
        (Card::A100, Precision::F32Emulated, "9.0 exactly"),
    ] {
        let error = Auto::new(&Simulator::new(card), precision).err().unwrap();
        assert!(
            error.to_string().contains(&format!("needs compute capability {needs}")),
            "{error}"
        );
    }
}

#[test]
fn each_awkward_shape_gets_the_build_that_was_made_for_it() {
    use Precision::*;
    for (precision, shape, wanted) in [
        (Bf16, "1536", "tuned_hopper_bf16_192"),
        (Bf16, "4096x1x4096", "tuned_gemv_bf16"),
        (F32, "1x4096x4096", "tuned_gemv"),
        (F32, "16x8192x8192", "tuned_simt_narrow"),
        (F32, "1536x1536x16384", "with Stream-K"),
        (F32Emulated, "4096x4096x64", "tuned_simt"),
    ] {
        let chosen = choice(Card::H100, precision, shape);
        assert!(chosen.contains(wanted), "{shape} in {precision}: {chosen}");
    }
    let auto = Auto::new(&Simulator::new(Card::A100), F16).unwrap();
    let form = Form { layout: Transposes::Nt, ..Form::default() };
    let chosen = auto.choice(Call::in_form(Shape::cube(4096).unwrap(), F16, form)).unwrap();
    assert_eq!(chosen.kernel, "tuned_mma_nt");
}

#[test]
fn a_measured_time_overrules_the_estimate_at_its_shape_and_near_it() {
    let measured = |kernel: &str, ms| {
        let (kernel, shape) = (kernel.to_owned(), Shape::cube(4096).unwrap());
        Measurement { kernel, split: Split::NONE, shape, form: Form::default(), ms }
            .row_for(&Card::H100)
    };
    let choice = |rows: &str, shape| {
        let text = include_str!("costs.txt").lines().filter(|row| !row.contains('{'));
        let text = text.chain([rows]).collect::<Vec<_>>().join("\n");
        let builds = ["tuned_hopper", "tuned_hopper_medium", "tuned_mma"].map(named).into_iter();
        let mut planner = Planner::with_table(&Table::read(&text, 90), 90, 132, builds).unwrap();
        planner.plan(call(Precision::F16, shape)).unwrap().0.name()
    };
    assert_eq!(choice("", "4096"), "tuned_hopper");
    let upset = measured("tuned_hopper", 0.5) + &measured("tuned_hopper_medium", 0.3);
    assert_eq!([choice(&upset, "4096"), choice(&upset, "5000")], ["tuned_hopper_medium"; 2]);
    // A build is not passed over merely because it alone has been measured.
    assert_eq!(choice(&measured("tuned_hopper", 0.5), "4096"), "tuned_hopper");
}

#[test]
fn a_rung_that_gives_a_wrong_answer_is_dropped_with_a_warning() {
    // The tile that it declares is twice as tall as the one that it computes.
    let ptx = named("coalesced").ptx().replace("32, 0, 0, 0, 32};", "64, 0, 0, 0, 32};");
    let wrong = &*Box::leak(Box::new(Kernel::from_ptx(named("coalesced"), ptx)));
    let simulator = Simulator::default();
    let product = |auto: &Auto<_>| {
        verify(Case::plain(Shape::cube(40).unwrap()), Precision::F32, |problem| {
            auto.multiply(&simulator, problem)
        })
    };

    let auto = among(&simulator, &[named("naive"), wrong]);
    product(&auto).unwrap();
    assert_eq!(auto.choice(call(Precision::F32, "40")).unwrap().to_string(), "naive");
    let [warning] = &auto.take_warnings()[..] else { panic!("expected one warning") };
    assert!(warning.contains("`coalesced` failed its check"), "{warning}");

    let alone = among(&simulator, &[wrong]);
    assert!(product(&alone).unwrap_err().to_string().contains("no kernel left"));
}

#[test]
fn a_wrong_answer_from_a_cluster_leaves_the_builds_that_have_none() {
    // This kernel subtracts the product from the accumulators instead of adding it.
    let ptx = named("tuned_hopper").ptx().replace("p, 1, 1, 0, 1;", "p, -1, 1, 0, 1;");
    let wrong = &*Box::leak(Box::new(Kernel::from_ptx(named("tuned_hopper"), ptx)));
    let (simulator, large) = (Simulator::default(), call(Precision::F16, "4096"));
    let kernels = [named("tuned_mma"), wrong, named("tuned_hopper_unclustered")];
    let auto = among(&simulator, &kernels);
    assert_eq!(auto.choice(large).unwrap().to_string(), "tuned_hopper");
    auto.prepare_all(&simulator).unwrap();
    assert_eq!(auto.choice(large).unwrap().to_string(), "tuned_hopper_unclustered");
    assert_eq!(auto.take_warnings().len(), 1);
}

#[test]
fn on_the_shapes_that_an_h200_timed_the_choice_is_near_the_best_even_if_that_shape_is_held_out() {
    let (all, timed) = (include_str!("costs.txt"), Table::of_card(90).measurements());
    let product = |own: &Measurement| (named(&own.kernel).precision(), own.shape);
    let groups: Vec<_> =
        timed.chunk_by(|a, b| a.shape == b.shape && product(a) == product(b)).collect();
    assert!(groups.len() > 20);
    for rivals in groups {
        let (precision, shape) = product(&rivals[0]);
        let least = rivals.iter().map(|own| own.ms).fold(f64::MAX, f64::min);
        let key = serde_json::to_string(&shape).unwrap();
        let others = all.lines().filter(|row| !row.contains(&key)).collect::<Vec<_>>().join("\n");
        for (text, limit) in [(all, 1.02), (&others, 1.07)] {
            let builds = crate::kernel::products().filter(|own| own.precision() == precision);
            let mut planner = Planner::with_table(&Table::read(text, 90), 90, 132, builds).unwrap();
            let (kernel, split) =
                planner.plan(Call::in_form(shape, precision, Form::default())).unwrap();
            let name = kernel.name();
            // The matrix-vector kernel was not among them, and is the fastest where it applies.
            match rivals.iter().find(|own| (&own.kernel[..], own.split) == (name, split)) {
                _ if shape.n == 1 => assert!(name.contains("gemv"), "{name} at {shape}"),
                own => assert!(own.unwrap().ms <= limit * least, "{name} at {shape}"),
            }
        }
    }
}
