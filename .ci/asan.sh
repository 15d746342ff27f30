#!/usr/bin/env bash
# AddressSanitizer reports each planted use after free, and nothing in correct code.
source "$(dirname "$0")/common.sh"

set_target x86_64-unknown-linux-gnu
export RUSTC_BOOTSTRAP=1 RUSTFLAGS='-Zsanitizer=address'
export ASAN_OPTIONS=allocator_may_return_null=1
cargo test -q --no-fail-fast -p granule --test checked --test api
