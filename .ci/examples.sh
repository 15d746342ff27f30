#!/usr/bin/env bash
# The examples, and enough of the soak to judge creep. They run under a service's filter of system calls.
source "$(dirname "$0")/common.sh"

need_packages python3-seccomp systemd
export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$PWD/.ci/sandboxed.py
cargo run -q --release --example server
cargo run -q --release --example shed
cargo run -q --release --example soak -- 70
