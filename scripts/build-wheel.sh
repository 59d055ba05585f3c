#!/usr/bin/env bash
# Builds the wheel to hand out: the Python module and the command, for Python 3.10 or later on any Linux
# with glibc 2.17 or later. Needs Rust, pip, and micromamba, mamba or conda. Needs no root.
set -euo pipefail
# shellcheck source=scripts/old-glibc.sh
source "$(dirname "$0")/old-glibc.sh"

(($# <= 1)) && [[ ${1-} != -* ]] || fail "usage: build-wheel.sh [FOLDER], where FOLDER is by default dist"
install_linker
output=$(realpath -m -- "${1:-$(dirname "$0")/../dist}")
cd "$(dirname "$0")/.."

export "CARGO_TARGET_${machine^^}_UNKNOWN_LINUX_GNU_LINKER=$linker" NVCC=none
# maturin refuses this tag if the module needs a newer system. The command is checked below.
python3 -m pip wheel --quiet --no-deps --wheel-dir "$output" \
    --config-settings "maturin.build-args=--compatibility manylinux_${glibc/./_}" .
needs=$(check_program "${CARGO_TARGET_DIR:-target}/release/gemmlab")
echo "The wheel in $output needs $needs"
