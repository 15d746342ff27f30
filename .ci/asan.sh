#!/usr/bin/env bash
# AddressSanitizer reports each planted use after free, and nothing in correct code.
source "$(dirname "$0")/common.sh"

set_target x86_64-unknown-linux-gnu
export RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zsanitizer=address'
export ASAN_OPTIONS=allocator_may_return_null=1
cargo test -q --no-fail-fast -p granule --test checked --test api --test model

# LeakSanitizer, as a part of it and alone, follows pointers that only granule's memory holds.
# The program is built by hand, so that the tests' dependencies need not be built a second time.
built=target/$CARGO_BUILD_TARGET/debug
for sanitizer in address leak; do
    RUSTFLAGS=-Zsanitizer=$sanitizer cargo build -q -p granule --profile test
    rustc --edition 2024 -Zsanitizer=$sanitizer $(libraries_in "$built") --extern "granule=$built/libgranule.rlib" \
        tests/programs/leak.rs -o "$PREFIX/leak"
    "$PREFIX/leak"
    report=$("$PREFIX/leak" really 2>&1) && exit 1
    grep -q 'detected memory leaks' <<<"$report"
done
