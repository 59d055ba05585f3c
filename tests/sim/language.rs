//! Parts of PTX that nvcc seldom emits, but inline assembly and other compilers do.

use crate::harness::Sim;
use crate::instructions::kernel;

fn sim(ptx: &str) -> Sim {
    Sim::of_text("test.ptx", ptx).flags("--grid 1 --block 1").output("u32", 4)
}

/// A kernel that saves %r0 to %r3, which start as zero.
fn saving(body: &str) -> String {
    kernel(&format!(
        "mov.b32 %r0, 0; mov.b32 %r1, 0; mov.b32 %r2, 0; mov.b32 %r3, 0; {body}
         st.global.v4.b32 [%out], {{%r0, %r1, %r2, %r3}};"
    ))
}

fn results(body: &str) -> Vec<u32> {
    sim(&saving(body)).values()
}

#[test]
fn the_carry_flag_of_a_subtraction_means_no_borrow() {
    let flag = |a, b| results(&format!("sub.cc.u32 %r0, {a}, {b}; addc.u32 %r1, 0, 0;"))[1];
    assert_eq!([flag(4, 5), flag(5, 5), flag(6, 5), flag(0, 0)], [0, 1, 1, 1]);
    let after_sum = |a| results(&format!("add.cc.u32 %r0, {a}, 1; subc.u32 %r1, 9, 2;"))[1];
    assert_eq!([after_sum(0), after_sum(u32::MAX)], [6, 7]);
    // 5 * 2^64 - 1
    let chain = "sub.cc.u32 %r0, 0, 1; subc.cc.u32 %r1, 0, 0; subc.u32 %r2, 5, 0;";
    assert_eq!(results(chain), [u32::MAX, u32::MAX, 4, 0]);
}

#[test]
fn a_name_that_looks_like_a_mangled_type_is_shown_as_written() {
    let ptx = saving(".shared .align 4 .b8 s[16]; st.shared.u32 [s+16], %r0;");
    sim(&ptx).run("").exits(1).says("byte 16 of `s`");
}

#[test]
fn ptx_for_another_card_points_to_the_flag_that_chooses_one() {
    sim(&saving("")).run("--gpu v100").exits(1).says("cannot run").says("with --gpu");
}

#[test]
fn a_wait_for_the_previous_kernel_returns_at_once() {
    let body = "griddepcontrol.wait; mov.b32 %r0, 7; griddepcontrol.launch_dependents;";
    assert_eq!(results(body)[0], 7);
}

#[test]
fn masks_packing_and_short_dot_products() {
    for (instruction, expected) in [
        ("bmsk.clamp.b32 %r0, 4, 8", 0xff0),
        ("bmsk.clamp.b32 %r0, 4, 256", 0xffff_fff0),
        ("bmsk.clamp.b32 %r0, 32, 8", 0),
        ("bmsk.wrap.b32 %r0, 33, 34", 0b110),
        ("bmsk.wrap.b32 %r0, 4, 32", 0),
        ("cvt.pack.sat.s16.s32 %r0, -99999, 99999", 0x8000_7fff),
        ("cvt.pack.sat.u8.s32.b32 %r0, 300, -1, 0x12345678", 0x5678_ff00),
        // The halves are 3 and -2, and the bytes 5, 7, 11 and -1.
        ("dp2a.lo.s32.s32 %r0, 0xfffe0003, 0xff0b0705, 100", 100 + 15 - 14),
        ("dp2a.hi.s32.s32 %r0, 0xfffe0003, 0xff0b0705, 100", 100 + 33 + 2),
        ("dp2a.hi.u32.u32 %r0, 0xfffe0003, 0xff0b0705, 100", 100 + 33 + 0xfffe * 0xff),
        ("dp4a.u32.s32 %r0, 0x80010203, 0xff0b0705, 100", 100 + 15 + 14 + 11 - 128),
    ] {
        assert_eq!(results(&format!("{instruction};"))[0], expected, "{instruction}");
    }
}

#[test]
fn vector_registers_are_used_whole_or_by_element() {
    let body = ".reg .v4 .b32 v<2>; .reg .v2 .b16 halves;
        mov.v4.b32 v0, {1, 2, 3, 4}; st.shared.v4.b32 [%s], v0; ld.shared.v4.b32 v1, [%s];
        mov.b32 halves, 0x00060005; cvt.u32.u16 v1.r, halves.y; add.u32 v1.w, v1.a, v0.z;
        mov.v4.b32 {%r0, %r1, %r2, %r3}, v1; mov.v2.b32 {%r1, %r2}, {%r2, %r1};";
    assert_eq!(results(body), [6, 3, 2, 7]);
}

const FUNCTIONS: &str = "
    .func (.reg .b32 sum, .reg .pred small) add(.reg .b32 a, .reg .b32 b) {
        mov.b32 sum, 0; add.u32 sum, sum, a; add.u32 sum, sum, b; mov.b32 b, 99;
        setp.lt.u32 small, sum, 10; @small ret; mov.b32 sum, 10;
    }
    .func (.reg .v2 .b32 to) swap(.reg .v2 .b32 from) { mov.b32 to.x, from.y; mov.b32 to.y, from.x; }";

#[test]
fn register_parameters_are_passed_by_value() {
    let body = "mov.b32 %r0, 3; mov.b32 %r1, 4; call (%r0, %p0), add, (%r0, %r1);
        @%p0 call (%r2, %p0), add, (%r0, 5); @%p0 call (%r3, %p0), add, (1, 1);
        .reg .v2 .b32 v; mov.v2.b32 v, {%r0, %r1}; call (v), swap, (v); mov.v2.b32 {%r0, %r1}, v;";
    assert_eq!(sim(&(saving(body) + FUNCTIONS)).values::<u32>(), [4, 7, 10, 0]);
}

#[test]
fn misused_vectors_and_parameters_are_refused() {
    for (body, why) in [
        ("mov.b32 %r0, v.z;", "`v.z`"),
        ("mov.b32 v.z, 1;", "not a declared register"),
        ("mov.v4.b32 v, v;", "two vector operands"),
        ("add.u32 %r0, v, 1;", "where it needs a value"),
        ("call (v), swap, (%r0);", "the size of `from`"),
        ("call (5, %p0), add, (1, 2);", "not a declared register"),
        (".shared .align 1073741824 .b8 far[4];", "bytes of alignment"),
    ] {
        sim(&(saving(&format!(".reg .v2 .b32 v; {body}")) + FUNCTIONS)).run("").exits(2).says(why);
    }
    sim(&kernel("").replace(".param .u64", ".reg .u64")).run("").exits(2).says("`.reg` parameter");
}

#[test]
fn shared_variables_have_their_declared_alignment() {
    let body = ".shared .align 16384 .b8 stages[64]; mov.b32 %r0, stages; mov.b32 %r1, dynamic;
        st.shared.b32 [%r0+60], 7; st.shared.b32 [%r1], 8;
        ld.shared.b32 %r2, [stages+60]; ld.shared.b32 %r3, [dynamic];
        rem.u32 %r0, %r0, 16384; rem.u32 %r1, %r1, 8192;";
    let ptx = saving(body) + ".extern .shared .align 8192 .b8 dynamic[];";
    assert_eq!(sim(&ptx).flags("--shared 4").values::<u32>(), [0, 0, 7, 8]);
}

#[test]
fn reserved_shared_memory_is_a_region_of_its_own() {
    // As cooperative groups do, clear one bit of a word that nothing has written, and then test it.
    let body = "mov.b32 %r4, %reserved_smem_offset_1; red.shared.and.b32 [%r4], -2;
        ld.shared.b32 %r0, [%r4]; and.b32 %r0, %r0, 1; st.shared.b32 [%r4+284], 5;
        mov.b32 %r5, %reserved_smem_offset_begin; mov.b32 %r6, %reserved_smem_offset_end;
        sub.u32 %r1, %r6, %r5; mov.b32 %r2, %reserved_smem_offset_cap; ld.shared.b32 %r3, [%r4+284];";
    assert_eq!(results(body), [0, 1024, 1024, 5]);
    for (more, finding) in [
        ("st.shared.b32 [%r6], 1;", "byte 1024 of reserved shared memory"),
        ("ld.shared.b32 %r0, [%s];", "error[uninitialized]"),
    ] {
        sim(&saving(&format!("{body} {more}"))).run("").exits(1).says(finding);
    }
}
