#!/usr/bin/env bash
# Builds one gemmlab, with the kernels and exercises inside, that runs on any Linux with glibc 2.17 or
# later: CentOS 7 onward. Needs Rust, and micromamba, mamba or conda. Needs no root.
set -euo pipefail
# shellcheck source=scripts/old-glibc.sh
source "$(dirname "$0")/old-glibc.sh"

(($# <= 1)) && [[ ${1-} != -* ]] || fail "usage: build-portable.sh [FILE], where FILE is by default dist/gemmlab"
install_linker
output=$(realpath -m -- "${1:-$(dirname "$0")/../dist/gemmlab}")
[[ ! -d $output ]] || fail "$output is a folder: name the file to write"
cd "$(dirname "$0")/.."

# The committed PTX is the one that the most drivers and cards load.
NVCC=none cargo rustc --quiet --locked --release --bin gemmlab -- -C "linker=$linker" -C strip=symbols
built=${CARGO_TARGET_DIR:-target}/release/gemmlab
needs=$(check_program "$built")

mkdir -p "$(dirname "$output")"
cp "$built" "$output.part" && mv "$output.part" "$output"
echo "$output needs $needs"
