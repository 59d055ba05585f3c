use rayon::prelude::*;

use super::*;
use crate::device::Simulator;
use crate::verify::{Case, edge_cases, verify};

fn choice(card: Card, precision: Precision, shape: &str) -> String {
    let auto = Auto::new(&Simulator::new(card), precision).unwrap();
    auto.choice(shape.parse().unwrap()).unwrap().to_string()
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
    ];
    kinds.into_par_iter().for_each(|(card, precision)| {
        let simulator = Simulator::new(card);
        let auto = Auto::new(&simulator, precision).unwrap();
        for case in edge_cases().into_iter().chain([long]) {
            verify(case, precision, |problem| auto.multiply(&simulator, problem)).unwrap();
        }
        assert_eq!(auto.take_warnings(), [""; 0]);
        assert_eq!(
            auto.choice(long.shape).unwrap().splits > 1,
            card != Card::V100 && (card, precision) != (Card::L4, F64)
        );
    });
}

#[test]
fn a_large_product_gets_the_largest_tuned_build_that_the_card_runs_without_split_k() {
    for (card, precision, rung) in [
        (Card::V100, Precision::F32, "tuned_simt"),
        (Card::V100, Precision::F16, "tensor_cores"),
        (Card::T4, Precision::F16, "tuned_mma"),
        (Card::A100, Precision::Bf16, "tuned_mma_bf16"),
        (Card::L4, Precision::Bf16, "tuned_mma_bf16"),
        (Card::H100, Precision::F32, "tuned_simt"),
        (Card::H100, Precision::Bf16, "tuned_hopper_bf16"),
        (Card::V100, Precision::F64, "gemm_f64"),
        (Card::L4, Precision::F64, "gemm_f64"),
        (Card::RTX5090, Precision::F64, "gemm_f64"),
        (Card::A100, Precision::F64, "tuned_f64"),
        (Card::H100, Precision::F64, "tuned_f64"),
        (Card::H100, Precision::Tf32, "tuned_tf32_large"),
        (Card::H100, Precision::Tf32x3, "tuned_tf32_3xtf32"),
    ] {
        assert_eq!(choice(card, precision, "8192"), rung);
    }
    let error = Auto::new(&Simulator::new(Card::T4), Precision::Bf16).err().unwrap();
    assert!(error.to_string().contains("needs compute capability 8.0 or later"), "{error}");
}

#[test]
fn small_skinny_and_deep_products_still_fill_the_card() {
    for card in [Card::T4, Card::A100, Card::H100] {
        let f64 = card.f64_tensor_share.map(|_| Precision::F64);
        for precision in [Precision::F32, Precision::F16].into_iter().chain(f64) {
            let auto = Auto::new(&Simulator::new(card), precision).unwrap();
            let candidates = &auto.state.borrow().candidates;
            for text in ["1000", "8192x128x8192", "128x8192x8192", "64x64x1000000"] {
                let shape = text.parse().unwrap();
                let (index, splits) = auto.plan(candidates, shape).unwrap();
                let blocks = candidates[index]
                    .launcher
                    .kernel
                    .tiling
                    .launch(shape, splits, card.multiprocessors)
                    .grid
                    .volume();
                let busy =
                    blocks as f64 / blocks.next_multiple_of(card.multiprocessors.into()) as f64;
                assert!(
                    busy >= 0.55,
                    "{text} in {precision} on the {}: {:?}",
                    card.name,
                    auto.choice(shape)
                );
            }
        }
    }
}

#[test]
fn a_rung_that_gives_a_wrong_answer_is_dropped_with_a_warning() {
    let named = |name| products().find(|kernel| kernel.name() == name).unwrap();
    // The tile that it declares is twice as tall as the one that it computes.
    let ptx = named("coalesced").ptx().replace("32, 0, 0, 0, 32};", "64, 0, 0, 0, 32};");
    let wrong = &*Box::leak(Box::new(Kernel::from_ptx(named("coalesced"), ptx)));
    let simulator = Simulator::default();
    let product = |auto: &Auto<_>| {
        verify(Case::plain(Shape::cube(40).unwrap()), Precision::F32, |problem| {
            auto.multiply(&simulator, problem)
        })
    };

    let auto =
        Auto::among(&simulator, Precision::F32, [named("naive"), wrong].into_iter()).unwrap();
    product(&auto).unwrap();
    assert_eq!(auto.choice(Shape::cube(40).unwrap()).unwrap().to_string(), "naive");
    let [warning] = &auto.take_warnings()[..] else { panic!("expected one warning") };
    assert!(warning.contains("`coalesced` failed its check"), "{warning}");

    let alone = Auto::among(&simulator, Precision::F32, [wrong].into_iter()).unwrap();
    assert!(product(&alone).unwrap_err().to_string().contains("no kernel left"));
}

#[test]
fn a_wrong_answer_from_a_cluster_leaves_the_builds_that_have_none() {
    let named = |name| products().find(|kernel| kernel.name() == name).unwrap();
    // This kernel subtracts the product from the accumulators instead of adding it.
    let ptx = named("tuned_hopper").ptx().replace("p, 1, 1, 0, 1;", "p, -1, 1, 0, 1;");
    let wrong = &*Box::leak(Box::new(Kernel::from_ptx(named("tuned_hopper"), ptx)));
    let (simulator, case) = (Simulator::default(), Case::plain(Shape::new(40, 40, 150).unwrap()));
    let kernels = [named("tuned_mma"), wrong, named("tuned_hopper_unclustered")];
    let auto = Auto::among(&simulator, Precision::F16, kernels.into_iter()).unwrap();
    assert_eq!(auto.choice(case.shape).unwrap().to_string(), "tuned_hopper");
    verify(case, Precision::F16, |problem| auto.multiply(&simulator, problem)).unwrap();
    assert_eq!(auto.choice(case.shape).unwrap().to_string(), "tuned_hopper_unclustered");
    assert_eq!(auto.take_warnings().len(), 1);
}
