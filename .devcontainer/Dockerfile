# Rust, nvcc 12.2, and what .ci/run expects. It needs no GPU.
FROM rust:1.95-bookworm
RUN rustup component add clippy rustfmt \
    && apt-get update -qq && apt-get install -y -qq libclang-dev python3-venv
COPY --from=mambaorg/micromamba:2 /bin/micromamba /usr/local/bin/micromamba
COPY install-nvcc.sh /tmp/
RUN /tmp/install-nvcc.sh --full
