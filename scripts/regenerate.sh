#!/usr/bin/env bash
# Remakes the generated files that are committed: kernels/ptx/, with its README, and the cuBLAS bindings.
# With --check it changes nothing, and fails if they are out of date.
#
# Needs Python 3, libclang, and the nvcc 12.2 of `scripts/install-nvcc.sh --full` (found as the build finds it).
set -euo pipefail
cd "$(dirname "$0")/.."

bindings=src/device/gpu/cublas_bindings.rs
fresh=$(mktemp -d)
trap 'rm -rf "$fresh"' EXIT

# Without the cuda feature, so that the old bindings need not compile.
GEMMLAB_EXPORT=$fresh cargo check --quiet --lib --no-default-features --features regenerate

# Fails if the machine code does not pass its checks.
describe_machine_code() {
    scripts/check-sass.py "$(dirname "$(<"$fresh/nvcc-path")")" --cache "${CARGO_TARGET_DIR:-target}/sass" >"$fresh/README.md"
}

out_of_date() {
    echo "error: the generated files are out of date: run scripts/regenerate.sh" >&2
    exit 1
}

if [[ ${1:-} == --check ]]; then
    diff -rq --exclude=README.md "$fresh/ptx" kernels/ptx || out_of_date
    diff -q "$fresh/cublas_bindings.rs" "$bindings" || out_of_date
    describe_machine_code
    diff "$fresh/README.md" kernels/ptx/README.md || out_of_date
else
    rm -f kernels/ptx/*.ptx
    cp "$fresh"/ptx/*.ptx kernels/ptx/
    cp "$fresh/cublas_bindings.rs" "$bindings"
    describe_machine_code
    cp "$fresh/README.md" kernels/ptx/
fi
