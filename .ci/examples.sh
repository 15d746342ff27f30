#!/usr/bin/env bash
# The examples, and enough of the soak to judge creep.
source "$(dirname "$0")/common.sh"

cargo run -q --release --example server
cargo run -q --release --example shed
cargo run -q --release --example soak -- 70
