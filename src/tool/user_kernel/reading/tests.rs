use proptest::prelude::*;

use super::*;

const KERNEL: &str = "template <int T> __attribute__((global)) void gemm(const float* __restrict__ a, float b[], float* c, int m, int n, int k) { int block = 3; }";

fn launch_in(host: &str) -> FileLaunch {
    let text = format!("{KERNEL} {}", host.replace("ARGS", "(a, b, c, m, n, k)"));
    Reading::of(&text, "gemm<32>", 6).launch.unwrap_or_else(|| panic!("no launch in {host}"))
}

#[test]
fn the_block_and_the_tile_are_read_in_the_forms_that_people_write() {
    for (host, block, per_block) in [
        (
            "dim3 block(16, 8), grid((n + block.x - 1) / block.x, (m + block.y - 1) / block.y); gemm<<<grid, block>>>ARGS;",
            [16, 8],
            [16, 8],
        ),
        ("gemm<32><<<dim3(n / 16, m / 16), 32>>>ARGS;", [32, 1], [16, 16]),
        (
            "constexpr int BM = 64, BN = 2 * BM; dim3 g = {(unsigned)ceil(n / (float)BN), 1 + (m - 1) / BM}; gemm<<<g, BM * BN / 32>>>ARGS;",
            [256, 1],
            [128, 64],
        ),
        (
            "dim3 t; t.x = 8; t.y = 4; dim3 g; g.x = ceil_div(n, t.x * 2); g.y = std::ceil(static_cast<double>(m) / t.y); gemm<<<g, t>>>ARGS;",
            [8, 4],
            [16, 4],
        ),
        (
            "void f(int m, int n, int k) { const dim3 t{4u, 4u, 1}; auto g = dim3(n % 4 ? n / 4 + 1 : n / 4, (m + 3) >> 2); gemm<<<g, t, 0, s>>>ARGS; }",
            [4, 4],
            [4, 4],
        ),
        (
            "template <int S> void f(int m, int n, int k) { gemm<S><<<dim3(n / S, m / S), dim3(S, S)>>>ARGS; }",
            [32, 32],
            [32, 32],
        ),
        (
            "gemm<16><<<dim3(n / 16, m / 16), dim3(16, 16)>>>ARGS; gemm<32><<<dim3(n / 32, m / 32), dim3(32, 32)>>>ARGS;",
            [32, 32],
            [32, 32],
        ),
        (
            "enum { SIDE = 8 }; int main() { int s = SIDE; if (argc > 1) s = atoi(argv[1]); int n = total / 2; gemm<<<dim3(n / s, m / s / 2), dim3(s, s)>>>ARGS; }",
            [8, 8],
            [8, 16],
        ),
        (
            "int main() { gemm<<<1, 1>>>ARGS; /* gemm<<<2, 2>>>ARGS; */ gemm<<<dim3(n, m), 0x40>>>ARGS; }",
            [64, 1],
            [1, 1],
        ),
    ] {
        let launch = launch_in(host);
        assert_eq!(
            (launch.block, launch.per_block),
            (Some(Dim3([block[0], block[1], 1])), per_block.map(Some)),
            "{host}"
        );
        assert_eq!(
            (&launch.x_parameters[..], launch.is_one_dimensional),
            (&[4][..], false),
            "{host}"
        );
    }
}

#[test]
fn what_depends_on_the_input_is_left_unknown() {
    for host in [
        "void f(dim3 grid, dim3 block) { gemm<<<grid, block>>>ARGS; }",
        "void other() { int side = 4; } void f(int side) { gemm<<<n / side, dim3(side, side)>>>ARGS; }",
        "int main() { const int m = 8, n = 8; gemm<<<1, dim3(n, m)>>>ARGS; }",
        "int main() { int side = 4; side *= 2; gemm<<<n / side, side>>>ARGS; }",
        "int main() { int side = side + 1; gemm<<<n / side, side>>>ARGS; }",
    ] {
        let launch = launch_in(host);
        assert_eq!((launch.block, launch.per_block[0]), (None, None), "{host}");
    }
}

#[test]
fn names_shared_memory_and_filled_buffers_are_read() {
    let host = "int main() { cudaMalloc(&c, 4); cudaMemset(c, 0, 4); cudaMemcpy(h, b, 4, d); gemm<<<(m * n + 255) / 256, 256, 2 * 256 * sizeof(float)>>>ARGS; }";
    let launch = launch_in(host);
    assert_eq!(
        (launch.shared, launch.is_one_dimensional, launch.filled_parameters),
        (Some(2048), true, vec![2])
    );
    let reading = Reading::of(KERNEL, "gemm<32>", 6);
    assert_eq!(
        (reading.parameter_names.join(" "), reading.has_main),
        ("a b c m n k".to_owned(), false)
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(12), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_sequence_of_tokens_is_read_without_a_panic(words in prop::collection::vec(prop::sample::select(vec![
        "gemm<<<", "gemm", ">>>(", "(", ")", "{", "}", "[", "]", ",", ";", "n", "t", "t.x", "=", "dim3", "int", "/", "+", "-", "?", ":", "<", ">", "0", "16",
        "static_cast", "sizeof", "ceil", "::", "é", "\"", "/*", "__global__", "load_matrix_sync(", "*", "cudaMalloc",
    ]), 0..40)) {
        let text = words.join(" ");
        for text in [format!("gemm<<<{text}, {text}>>>(n, {text});"), format!("{text} gemm<<<t, t>>>(n);"), text] {
            Reading::of(&text, "gemm", 6);
            let line = Some(crate::sim::Line { line: 1, ..Default::default() });
            explain_trap(&mut crate::sim::Finding { line, ..crate::sim::Finding::new(crate::sim::FindingKind::Assert, crate::sim::Finding::TRAP.into(), "") }, &text);
        }
    }
}
