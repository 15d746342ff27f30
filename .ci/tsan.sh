#!/usr/bin/env bash
# The tests with threads under ThreadSanitizer, with no suppressions.
source "$(dirname "$0")/common.sh"

# The sanitizer has to see the synchronisation inside the standard library too.
rustup -q component add rust-src
export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std
set_target x86_64-unknown-linux-gnu
export RUSTFLAGS='-Zsanitizer=thread' TSAN_OPTIONS=halt_on_error=1
cargo test -q --no-fail-fast -p granule --test api -- stress:: thread_exit:: ring:: bounded::
