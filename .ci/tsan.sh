#!/usr/bin/env bash
# The tests with threads under ThreadSanitizer, with no suppressions.
source "$(dirname "$0")/common.sh"

build_std
set_target x86_64-unknown-linux-gnu
# The sanitizer cannot see into the vector scan, so markers are loaded one by one.
export RUSTFLAGS='-Zsanitizer=thread --cfg granule_portable' TSAN_OPTIONS=halt_on_error=1
cargo test -q -p granule --test api -- stress:: thread_exit:: ring::
