//! Each card's tensor-core rounding, through each kind of instruction. Mostly every element of an
//! operand has the same value, so a result is the accumulator plus k equal products.

use half::f16;

use crate::harness::Sim;
use crate::instructions::kernel;

/// Runs `body` with `a`, `b` and `c` in %r1, %r2 and %r3, and returns what it leaves in %r4.
fn result(gpu: &str, body: &str, [a, b, c]: [u32; 3]) -> u32 {
    let body = format!(
        ".reg .b32 %e<8>; mov.b32 %r1, {a}; mov.b32 %r2, {b}; mov.b32 %r3, {c};
         {body} st.global.b32 [%out], %r4;"
    );
    let target = if gpu == "h100" { "sm_90a" } else { "sm_70" };
    let sim = Sim::of_text("test.ptx", kernel(&body).replace("sm_80", target));
    sim.flags(&format!("--gpu {gpu} --grid 1 --block 128")).output("u32", 1).values()[0]
}

/// `instruction`, with this many registers in D, A, B and C.
fn multiply(instruction: &str, [d, a, b, c]: [usize; 4]) -> String {
    let d: String = (1..d).map(|index| format!(", %e{index}")).collect();
    let [a, b, c] = [("%r1", a), ("%r2", b), ("%r3", c)].map(|(name, n)| vec![name; n].join(", "));
    format!("{instruction} {{%r4{d}}}, {{{a}}}, {{{b}}}, {{{c}}};")
}

fn pair(value: f32) -> u32 {
    u32::from(f16::from_f32(value).to_bits()) * 0x1_0001
}

fn two_to(exponent: i32) -> f32 {
    2.0_f32.powi(exponent)
}

#[test]
fn each_card_keeps_its_own_number_of_bits() {
    let wmma = multiply("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32", [8; 4]);
    for (gpu, last_bit) in [
        ("v100", -23),
        ("t4", -24),
        ("a100", -24),
        ("a6000", -24),
        ("l4", -24),
        ("h100", -25),
        ("b200", -25),
        ("rtx5090", -25),
    ] {
        // Each product is 2^-23 + 2^-24 + 2^-25 + 2^-26, less what lies below the last bit.
        let operands = [pair(1.875 * two_to(-12)), pair(two_to(-11)), 1.0_f32.to_bits()];
        let expected = 1.0 + 16.0 * (two_to(-22) - two_to(last_bit));
        assert_eq!(f32::from_bits(result(gpu, &wmma, operands)), expected, "{gpu}");
    }
}

#[test]
fn an_f16_accumulator_is_rounded_after_each_group() {
    let wmma = multiply("wmma.mma.sync.aligned.row.col.m16n16k16.f16.f16", [4, 8, 8, 4]);
    let mma = multiply("mma.sync.aligned.m16n8k16.row.col.f16.f16.f16.f16", [2, 4, 2, 2]);
    let mixed = multiply("wmma.mma.sync.aligned.row.col.m16n16k16.f32.f16", [8, 8, 8, 4]);
    // Here f16 has steps of 2, and 4, 8 and 16 products add 0.625, 1.25 and 2.5.
    let operands = [pair(5.0 / 32.0), pair(1.0), pair(2048.0)];
    for (gpu, body, expected) in [
        ("v100", &wmma, pair(2048.0)),
        ("t4", &wmma, pair(2052.0)),
        ("a100", &mma, pair(2052.0)),
        ("h100", &mma, pair(2050.0)),
        ("a100", &mixed, 2050.5_f32.to_bits()),
    ] {
        assert_eq!(result(gpu, body, operands), expected, "{gpu}: {body}");
    }
}

#[test]
fn tf32_ignores_its_low_bits_and_has_half_the_group() {
    let wmma = multiply("wmma.mma.sync.aligned.row.col.m16n16k8.f32.tf32.tf32.f32", [8, 4, 4, 8]);
    let mma = multiply("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32", [4, 4, 2, 4]);
    let wgmma =
        "mad.lo.u32 %r0, %t, 4, %s; st.shared.b32 [%r0], %r2; fence.proxy.async; bar.sync 0;
        shr.u32 %r0, %s, 4; cvt.u64.u32 %d0, %r0; or.b64 %d0, %d0, 0x800080000;
        mov.b32 %r4, %r3; mov.b32 %r5, %r3; mov.b32 %r6, %r3; mov.b32 %r7, %r3;
        wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k8.f32.tf32.tf32
            {%r4, %r5, %r6, %r7}, {%r1, %r1, %r1, %r1}, %d0, 1, 1, 1;
        wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;";
    let one = 1.0_f32.to_bits() | 0x1fff;
    for body in [&wmma, &mma, wgmma] {
        assert_eq!(f32::from_bits(result("h100", body, [one, one, 0])), 8.0, "{body}");
    }
    // Aligned to 2, each product counts as -2^-24. Once the sum is below 2, it counts in full.
    let operands = [(-1.5 * two_to(-24)).to_bits(), one, 2.0_f32.to_bits()];
    for (body, steps) in [(&*mma, 4.0), (wgmma, 4.0), (&*wmma, 5.0)] {
        let expected = 2.0 - steps * two_to(-23);
        assert_eq!(f32::from_bits(result("h100", body, operands)), expected, "{body}");
    }
}

/// One warp runs `setup` and then `instruction`, with A, B and C in %a, %b and %c. Each lane stores
/// its first element of D, which is in row `lane / 4` and column `2 * (lane % 4)`.
fn in_f64(setup: &str, instruction: &str, [a, b, c]: [usize; 3]) -> Sim {
    let d: String = (1..c).map(|index| format!(", %e{index}")).collect();
    let [a, b, c] = [("%a", a), ("%b", b), ("%c", c)].map(|(name, n)| vec![name; n].join(", "));
    let body = format!(
        ".reg .f64 %a, %b, %c, %e<4>; {setup}
         mma.sync.aligned.{instruction} {{%e0{d}}}, {{{a}}}, {{{b}}}, {{{c}}};
         mad.wide.u32 %out, %t, 8, %out; @%p0 st.global.f64 [%out], %e0;"
    );
    let sim = Sim::of_text("test.ptx", kernel(&body).replace("sm_80", "sm_90"));
    sim.flags("--grid 1 --block 32").output("f64", 32)
}

const M8N8K4: &str = "m8n8k4.row.col.f64.f64.f64.f64";

#[test]
fn f64_rounds_as_a_chain_of_fused_multiply_adds() {
    // The first product cancels all of C but 2^-60, which is lost if that product is rounded.
    let [a, b, c] = [1.0 + 2_f64.powi(-30), 1.0 - 2_f64.powi(-30), -1.0];
    let setup = |values: [f64; 3]| {
        let [a, b, c] = values.map(f64::to_bits);
        format!("mov.b64 %a, {a}; mov.b64 %b, {b}; mov.b64 %c, {c}; setp.eq.u32 %p0, 0, 0;")
    };
    let only_first_k = "and.b32 %r0, %t, 3; setp.ne.u32 %p1, %r0, 0; @%p1 mov.b64 %a, 0;";
    let fused = in_f64(&(setup([a, b, c]) + only_first_k), M8N8K4, [1, 1, 2]).values::<f64>();
    assert_eq!(fused, [-(2_f64.powi(-60)); 32]);

    // Each product is three quarters of C's last bit, and so adds a whole one.
    for (shape, registers, k) in [
        ("m8n8k4", [1, 1, 2], 4),
        ("m16n8k4", [2, 1, 4], 4),
        ("m16n8k8", [4, 2, 4], 8),
        ("m16n8k16", [8, 4, 4], 16),
    ] {
        let instruction = format!("{shape}.row.col.f64.f64.f64.f64.rn");
        let (d, json) =
            in_f64(&setup([0.75, f64::EPSILON, 1.0]), &instruction, registers).results::<f64>();
        assert_eq!(d, [1.0 + k as f64 * f64::EPSILON; 32], "{shape}");
        let flops = 2 * 32 * registers[2] * k;
        assert_eq!(json["counters"]["tensor_flops"], flops);
        assert_eq!(json["counters"]["f64_tensor_flops"], flops);
    }
}

#[test]
fn poison_in_f64_reaches_only_the_results_that_it_feeds() {
    // Lane 9 holds an element of row 2 of A, of column 2 of B, and of both in C.
    // Each mask has the lanes whose first result is in that row, in that column, or in both.
    for (register, fed) in [("%a", 0xf00_u32), ("%b", 0x2222_2222), ("%c", 0x200)] {
        let stored_by = |lanes: u32| {
            let setup = format!(
                "mov.b64 %a, 0; mov.b64 %b, 0; mov.b64 %c, 0;
                 mad.wide.u32 %d0, %t, 8, %out; st.global.f64 [%d0], %a;
                 setp.eq.u32 %p1, %t, 9; @%p1 ld.shared.f64 {register}, [%s];
                 shr.u32 %r0, {lanes}, %t; and.b32 %r0, %r0, 1; setp.ne.u32 %p0, %r0, 0;"
            );
            in_f64(&setup, M8N8K4, [1, 1, 2])
        };
        assert_eq!(stored_by(!fed).values::<f64>(), [0.0; 32]);
        assert_eq!(stored_by(1 << fed.ilog2()).findings()[0]["kind"], "uninitialized");
    }
}

#[test]
fn other_forms_of_m8n8k4_are_refused() {
    for instruction in [
        &format!("{M8N8K4}.rz"),
        "m8n8k4.row.col.f32.f16.f16.f32",
        "m8n8k4.row.col.f32.f64.f64.f32",
    ] {
        in_f64("", instruction, [1, 1, 2]).run("").exits(2).says(instruction);
    }
}
