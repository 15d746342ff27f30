#!/usr/bin/env bash
# Formatting, the order of the layers, clippy and rustdoc.
source "$(dirname "$0")/common.sh"

need_packages cmake g++ make
cargo fmt --all --check
.ci/layers.sh
rustfmt --edition 2024 --check tests/programs/*.rs
# The test profile shares the peers' C builds with the tests.
# In the whole workspace the axum example turns the feature `profile` on.
cargo clippy -q --profile test -p granule -- -D warnings
cargo clippy -q --profile test --workspace --all-targets -- -D warnings
cargo clippy -q --profile test --workspace --all-targets --all-features -- -D warnings
RUSTDOCFLAGS=-Dwarnings cargo doc -q --profile test --no-deps --all-features -p granule -p granule-benches
