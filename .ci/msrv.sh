#!/usr/bin/env bash
# The interface tests on the oldest Rust that Cargo.toml promises.
source "$(dirname "$0")/common.sh"

version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
from_conda "rust-$version" "rust=$version" "rust-std-x86_64-unknown-linux-gnu=$version"
export PATH=$PREFIX/rust-$version/bin:$PATH
[[ $(rust_version) == "$version".* ]]
cargo check -q -p granule --all-features
cargo test -q --no-fail-fast -p granule --features allocator-api2 --test api
