//! Each kind of error is reported, on the line where its author would look.

use crate::harness::{Sim, compile, integers};
use crate::instructions::kernel;

#[test]
#[ignore = "needs nvcc"]
fn each_faulty_kernel_gets_the_finding_that_its_comment_names() {
    let (ptx, source) = (compile("faulty"), include_str!("../kernels/faulty.cu"));
    let comments =
        || (1..).zip(source.lines()).filter_map(|(n, l)| Some((n, l.split_once("  // ")?.1)));
    let mut kernels = 0;
    for (line, (kernel, kind)) in comments().filter_map(|(n, c)| Some((n, c.split_once(": ")?))) {
        let findings = Sim::of(&ptx)
            .flags(&format!("--kernel {kernel} --grid 2 --block 64 --max-steps 100000"))
            .input(&integers(1, 64, 9))
            .output("f32", 64)
            .findings();
        let [finding] = &findings[..] else { panic!("{kernel}: {findings:#?}") };
        assert_eq!((&finding["kind"], &finding["line"]), (&kind.into(), &line.into()), "{finding}");
        if let Some((related, _)) = comments().find(|&(_, comment)| comment == kernel) {
            assert_eq!(finding["related"]["line"], related, "{finding}");
        }
        kernels += 1;
    }
    assert_eq!(kernels, source.matches("\nKERNEL(").count());
}

#[test]
fn a_finding_in_a_helper_shows_the_line_that_called_it() {
    let body = ".loc 1 20 5\n.loc 1 3 5, function_name helper, inlined_at 1 20 5
        st.global.b32 [%out+4], 0;";
    let ptx = kernel(body).replace("mov.u32 %t", ".loc 1 10 1\nmov.u32 %t") + "\n.file 1 \"k.cu\"";
    let sim = || Sim::of_text("k.ptx", &ptx).flags("--grid 1 --block 1").output("u32", 1);
    sim().run("").exits(1).says("at k.cu:3: block").says("at k.cu:20: called from here");
    assert_eq!(sim().findings()[0]["called_from"]["line"], 20);
}

const REVERSE: &str = "__global__ void reverse(float* x) {
    __shared__ float staged[64];
    staged[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = staged[threadIdx.x / 2];
}
int main() { return 1; }
";

#[test]
#[ignore = "needs nvcc"]
fn a_finding_reads_like_a_compiler_error_however_the_file_was_saved() {
    let windows = format!("\u{feff}{}", REVERSE.replace('\n', "\r\n"));
    for (name, text) in [("plain.cu", REVERSE), ("práctica 3 $(x) 'b'.cu", &windows)] {
        Sim::of_text(name, text)
            .in_and_output(&integers(1, 64, 9))
            .run("--grid 1 --block 64")
            .exits(1)
            .says("error[race]: this thread reads byte 0 of `staged`")
            .says(&format!("--> {name}:4:5"))
            .says("3 | staged[threadIdx.x] = x[threadIdx.x];")
            .says("thread (0, 0, 0) writes it")
            .says("block (0, 0, 0), thread (1, 0, 0)")
            .says("this happened 63 times")
            .says("help: put __syncthreads() between the two");
    }
}

#[test]
#[ignore = "needs nvcc"]
fn a_compile_error_is_nvccs_own() {
    let sim = Sim::of_text("typo.cu", REVERSE.replace("= staged", "= stagd"));
    let finding = &sim.flags("--grid 1 --block 64").findings()[0];
    assert_eq!((&finding["kind"], &finding["line"]), (&"compile-error".into(), &4.into()));
    assert!(finding["message"].as_str().unwrap().contains("\"stagd\" is undefined"));
}

#[test]
#[ignore = "needs nvcc"]
fn a_template_is_instantiated_by_name() {
    let source = "template <int N> __global__ void fill(float* x) { x[threadIdx.x] = N; }";
    let sim = || Sim::of_text("fill.cu", source).flags("--grid 1 --block 2").output("f32", 2);
    assert_eq!(sim().flags("--kernel fill<7>").values::<f32>(), [7.0; 2]);
    sim().run("").exits(2).says("for a template, pass --kernel");
}

#[test]
#[ignore = "needs nvcc"]
fn depending_on_the_layout_of_a_wmma_fragment_is_a_finding() {
    let source = "#include <mma.h>
        using namespace nvcuda::wmma;
        __global__ void first_row(float* c) {
            fragment<accumulator, 16, 16, 16, float> sum;
            for (int i = 0; i < 8; ++i) sum.x[i] = threadIdx.x < 2;
            store_matrix_sync(c, sum, 16, mem_row_major);
        }";
    let sim = Sim::of_text("layout.cu", source).flags("--grid 1 --block 32").output("f32", 256);
    assert_eq!(sim.findings()[0]["kind"], "wrong-result");
}

#[test]
#[ignore = "needs nvcc"]
fn an_unsupported_instruction_is_an_error_and_not_a_finding() {
    let source = "__global__ void fetch(cudaTextureObject_t t, float* x) {
        *x = tex1Dfetch<float>(t, 0);
    }";
    let mut sim = Sim::of_text("texture.cu", source).flags("--arg u64:0").output("f32", 1);
    sim.run("--grid 1 --block 1").exits(2).says("does not support `tex.1d").says("texture.cu:2");
}
