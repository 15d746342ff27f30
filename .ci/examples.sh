#!/usr/bin/env bash
# The examples, and a few seconds of the soak.
source "$(dirname "$0")/common.sh"

cargo run -q --release --example server
cargo run -q --release --example shed
cargo run -q --release --example soak -- 5
