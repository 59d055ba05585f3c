name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check-and-build:
    runs-on: ubuntu-24.04
    # The system that .ci/run installs its packages on.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Install what .ci/run expects
        run: |
          git config --global --add safe.directory "$PWD"
          rustup component add clippy rustfmt
          apt-get update -qq && apt-get install -y -qq python3-venv
          curl -fsSL -o /usr/local/bin/micromamba \
            https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64
          chmod +x /usr/local/bin/micromamba
      - uses: actions/cache@v4
        with:
          path: ~/.cache/gemmlab-ci
          key: tools-${{ hashFiles('.ci/**', 'scripts/install-nvcc.sh', 'scripts/old-glibc.sh') }}
      - run: .ci/run
      - run: .ci/release
      - run: scripts/build-portable.sh
      - run: PATH=~/.cache/gemmlab-ci/python/bin:$PATH scripts/build-wheel.sh
      - uses: actions/upload-artifact@v4
        with:
          name: gemmlab-linux-x86_64
          path: dist/
