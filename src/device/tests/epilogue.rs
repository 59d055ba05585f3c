//! The bias and the activation, wherever the epilogue runs: in the product, or in the launch that
//! adds up its parts.

use super::*;
use crate::Activation;

#[test]
fn each_kernel_adds_a_bias_along_either_axis_and_then_activates() {
    let names = [
        "tuned_simt",
        "tuned_mma_small",
        "tuned_hopper_small",
        "tuned_tf32_small",
        "tuned_f64",
        "tuned_gemv",
        "tuned_hopper_f32_emulated",
        "gemm_f64",
        "coalesced",
    ];
    let activations = [Activation::Relu, Activation::Gelu, Activation::Sigmoid, Activation::Tanh];
    names.into_par_iter().with_max_len(1).for_each(|name| {
        let (simulator, precision) = (Simulator::default(), named(name).precision());
        let (launcher, sums) =
            (Launcher::load(&simulator, named(name)).unwrap(), precision.accumulator());
        for turn in 0..6 {
            let shape =
                [[37, 21, 270], [1, 35, 270], [3, 130, 0]][if turn < 4 { 0 } else { turn - 3 }];
            let (shape, activation) =
                (Shape::new(shape[0], shape[1], shape[2]).unwrap(), activations[turn % 4]);
            let case = Case { shape, alpha: 1.0, beta: (turn % 2) as f32, padded: true };
            let mut problem = Trial::Integers.problem(case, precision);
            // The sums are exact, and this brings them to where the activations bend.
            problem.alpha = 1.0 / 256.0;
            let bias: Vec<_> = (0..260).map(|index| f64::from(index % 7) / 2.0 - 1.5).collect();
            let strides = if turn % 3 == 0 { [2, 0] } else { [0, 1] };

            let operands =
                Operands::upload(&simulator, std::slice::from_ref(&problem), Form::default())
                    .unwrap();
            let mut on_device = simulator.allocate("the bias", bias.len() * sums.bytes()).unwrap();
            simulator.upload(&sums.encode(&bias), &mut on_device).unwrap();
            let call = Call {
                bias: Some(Bias { address: Simulator::address(&on_device), strides }),
                activation: Some(activation),
                ..operands.call()
            };
            let split = [Split::NONE, Split::Slices(2), Split::StreamK][turn % 3];
            (&launcher, split).enqueue(&simulator, call).unwrap();

            let (actual, linear) =
                (operands.download(&simulator).unwrap(), CpuRung::Baseline.multiply(&problem));
            for (row, col) in (0..shape.m).flat_map(|row| (0..shape.n).map(move |col| (row, col))) {
                let at = row * problem.c.ld + col;
                let expected =
                    activation.of(linear[at] + bias[row * strides[0] + col * strides[1]]);
                assert!(
                    (actual[at] - expected).abs()
                        <= 16.0 * sums.unit_roundoff() * expected.abs().max(1.0),
                    "{name}, {activation:?}, {split:?}: C[{row}][{col}] is {}, not {expected}",
                    actual[at]
                );
            }
        }
    });
}

/// Cards before sm_80 have no instruction for bf16.
#[test]
fn a_narrow_c_is_rounded_to_nearest_even_on_every_card() {
    let values =
        [257.0, 259.0, -258.5, 2049.0, 2051.0, 70_000.0, 3.4e38, 1e-7, f64::INFINITY, f64::NAN];
    let case = Case::plain(Shape::new(values.len(), 1, 1).unwrap());
    for (card, c_type) in [Card::V100, Card::H100]
        .into_iter()
        .flat_map(|card| [(card, Precision::F16), (card, Precision::Bf16)])
    {
        let (simulator, form) = (Simulator::new(card), Form { c_type, ..Form::default() });
        let mut problems = Trial::Random.batch(case, Precision::F32, form);
        problems[0].b.data[0] = 1.0;
        problems[0].a.data.iter_mut().step_by(4).zip(values).for_each(|(to, from)| *to = from);
        let launcher = Launcher::load(&simulator, named("tuned_simt_small")).unwrap();
        let result = launcher.multiply_batch(&simulator, &problems, form).unwrap();
        let column: Vec<_> = result.into_iter().step_by(8).collect();
        assert_eq!(format!("{column:?}"), format!("{:?}", values.map(|own| c_type.round(own))));
    }
}
