//! Arrays as NumPy saves them, and the files that `sim` writes.

use std::fs;

use crate::harness::{Sim, header, npy};

const COPY: &str = ".version 8.2\n.target sm_70\n.address_size 64
    .entry copy(.param .u64 from, .param .u64 to) {
        .reg .b32 %r<2>; .reg .b64 %d<2>;
        ld.param.u64 %d0, [from]; ld.param.u64 %d1, [to]; mov.u32 %r0, %tid.x;
        mad.wide.u32 %d0, %r0, 4, %d0; mad.wide.u32 %d1, %r0, 4, %d1;
        ld.global.b32 %r1, [%d0]; st.global.b32 [%d1], %r1;
    }";

fn copy(ptx: &str, array: &[u8]) -> Sim {
    Sim::of_text("copy.ptx", ptx).file("a.npy", array).flags("--grid 1 --block 6 --arg in:a.npy")
}

fn plain_array() -> Vec<u8> {
    npy(1, &header("<i4", false, "2, 3"), bytemuck::cast_slice(&[1, 2, 3, 4, 5, 6]))
}

#[test]
fn every_layout_of_an_array_gives_the_same_elements() {
    let by_row = [1, 2, 3, 4, 5, 6_i32];
    for (version, descr, fortran, data) in [
        (1, "<i4", false, by_row),
        (2, ">i4", false, by_row.map(i32::swap_bytes)),
        (3, "<i4", true, [1, 4, 2, 5, 3, 6]),
    ] {
        let array = npy(version, &header(descr, fortran, "2, 3"), bytemuck::cast_slice(&data));
        assert_eq!(copy(COPY, &array).output("i32", 6).values::<i32>(), by_row);
    }
}

#[test]
#[ignore = "needs nvcc"]
fn an_array_must_have_the_type_that_its_parameter_points_to() {
    let flags = "--grid 1 --block 1 --arg in:a.npy";
    for (linkage, pointee, descr, refusal) in [
        ("", "const float", "<f8", Some("are f64, but its parameter is a `float const*`")),
        ("extern \"C\"", "float", "<f8", Some("is a `float*`")),
        ("", "unsigned", "<i8", Some("are i64")),
        ("", "float2", "<c8", None),
        ("", "void", "<f8", None),
    ] {
        let source = format!("{linkage} __global__ void take({pointee}* a) {{}}");
        let array = npy(1, &header(descr, false, "1,"), &[0; 8]);
        let run = Sim::of_text("take.cu", source).file("a.npy", &array).run(flags);
        run.exits(if refusal.is_some() { 2 } else { 0 }).says(refusal.unwrap_or("no findings"));
    }
}

#[test]
fn ptx_saved_on_windows_is_the_same_ptx() {
    let windows = format!("\u{feff}{}", COPY.replace('\n', "\r\n"));
    assert_eq!(copy(&windows, &plain_array()).output("i32", 6).values::<i32>()[5], 6);
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    Sim::of_text("copy.ptx", utf16).run("--grid 1 --block 1").exits(2).says("save it as UTF-8");
}

#[test]
fn a_file_that_is_no_plain_array_is_refused() {
    for (array, why) in [
        (b"1,2,3".to_vec(), "not a .npy file"),
        (b"PK\x03\x04".to_vec(), ".npz"),
        (plain_array()[..30].to_vec(), "cut short"),
        (npy(1, &header("<f4", false, "99999, 99999"), &[0; 8]), "and it has 8"),
        (npy(1, &header("<f4", false, "9999999999, 9999999999"), &[]), "impossible shape"),
        (npy(1, &header("|O", false, "1,"), &[0; 8]), "a.npy"),
        (npy(1, &header("<U3", false, "1,"), &[0; 12]), "not plain numbers"),
        (npy(1, &"[".repeat(2000), &[]), "not plain numbers"),
    ] {
        copy(COPY, &array).output("i32", 6).run("").exits(2).says(why);
    }
}

#[test]
fn arguments_that_do_not_fit_the_kernel_are_named() {
    let sim = || copy(COPY, &plain_array());
    sim().run("").exits(2).says("2 parameters, and --arg was given 1 times");
    sim().run("--arg f32:1").exits(2).says("parameter 2 is an array or a 64-bit integer");
    sim().run("--arg u8:256").exits(2).says("`256` is not a value of type u8");
    sim().run("--arg u64:0 --kernel paste").exits(2).says("pass --kernel with one of: copy");
}

#[test]
fn an_output_replaces_only_an_earlier_output() {
    for (name, why) in [("copy.ptx", "not a .npy file"), ("a.npy", "another argument uses it")] {
        let mut sim = copy(COPY, &plain_array());
        let before = fs::read(sim.folder.path().join(name)).unwrap();
        sim.run(&format!("--arg out:{name}:i32:6")).exits(2).says(why);
        assert_eq!(fs::read(sim.folder.path().join(name)).unwrap(), before);
    }
}

#[test]
fn a_kernel_that_stops_early_leaves_the_old_output() {
    let trapping = COPY.replace("%r1;\n", "%r1; trap;\n");
    let mut sim = copy(&trapping, &plain_array()).file("out.npy", plain_array()).output("f32", 9);
    sim.run("").exits(1).says("nothing was saved");
    assert_eq!(fs::read(sim.folder.path().join("out.npy")).unwrap(), plain_array());
}

#[test]
fn elements_that_were_never_written_are_counted() {
    copy(COPY, &plain_array()).output("i32", 10).run("").exits(0).says("in the 4 elements");
}

#[test]
fn a_cu_file_with_no_nvcc_says_how_to_get_it() {
    let mut sim = Sim::of_text("a.cu", "");
    sim.command.env("NVCC", "none");
    sim.run("--grid 1 --block 1").exits(2).says("install-nvcc.sh");
}
