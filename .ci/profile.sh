#!/usr/bin/env bash
# The profiler and the axum example, as Go's own pprof reads them.
source "$(dirname "$0")/common.sh"

need_packages binutils curl golang-go
cargo test -q --no-fail-fast -p granule --all-features --test operating
cargo test -q -p granule-axum
