# shellcheck shell=bash
# For build-portable.sh and build-wheel.sh to source: a linker for glibc 2.17, which is CentOS 7's.
# Rust's own library needs no newer glibc, so only the last step of a build, the link, has to change.

fail() {
    echo "error: $1" >&2
    exit 2
}

glibc=2.17
machine=$(uname -m)
prefix=${GEMMLAB_LINKER_PREFIX:-$HOME/.cache/gemmlab/glibc-$glibc}
tools=$prefix/bin/$machine-conda-linux-gnu
linker=$prefix/bin/plain-gcc

install_linker() {
    local installer platform=linux-${machine/x86_64/64}
    [[ $(uname -s) == Linux ]] || fail "this builds for Linux, on Linux"
    [[ ! -x $linker ]] || return 0
    if [[ ! -x $tools-gcc ]]; then
        installer=$(command -v micromamba || command -v mamba || command -v conda) ||
            fail "put micromamba, mamba or conda on PATH: the old glibc comes from conda-forge"
        "$installer" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "gcc_impl_$platform=12" "sysroot_$platform=$glibc" >&2
    fi
    # conda's own rules would make the program look for libraries in this folder.
    "$tools-gcc" -dumpspecs >"$prefix/plain.specs"
    printf '#!/usr/bin/env bash\nexec %q %q "$@"\n' "$tools-gcc" "-specs=$prefix/plain.specs" >"$linker"
    chmod +x "$linker"
}

# Prints the newest glibc that a program needs, and fails unless it runs on the old one.
check_program() {
    local needs
    needs=$("$tools-readelf" --version-info "$1" | grep -o 'GLIBC_[0-9.]*' | sort -uV | tail -1)
    [[ $(printf '%s\n' "$needs" "GLIBC_$glibc" | sort -V | tail -1) == "GLIBC_$glibc" ]] || fail "the program needs $needs"
    if "$tools-readelf" --dynamic "$1" | grep -E 'NEEDED|PATH' | grep -vE '\[(lib(c|m|dl|rt|pthread|gcc_s)\.so|ld-linux)' >&2; then
        fail "the program needs more than the system's own libraries"
    fi
    echo "$needs"
}
