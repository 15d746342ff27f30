#!/usr/bin/env bash
# The tests with threads under ThreadSanitizer, with no suppressions.
source "$(dirname "$0")/common.sh"

build_std
set_target x86_64-unknown-linux-gnu
export RUSTFLAGS='-Zsanitizer=thread' TSAN_OPTIONS=halt_on_error=1
cargo test -q --no-fail-fast -p granule --test api -- stress:: thread_exit:: ring:: bounded::
