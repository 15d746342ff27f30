#!/usr/bin/env bash
# The tests on this machine: as a user runs them, with the features, and those of the benchmarks.
source "$(dirname "$0")/common.sh"

need_packages cmake g++ make libunwind-14
cargo test -q --no-fail-fast
cargo test -q --no-fail-fast --test models -- --ignored
cargo test -q --no-fail-fast -p granule --all-features --lib --test api --test model --test checked --test override
# Every worker has its own copy of every workload, and optimising them all takes minutes.
cargo test -q --no-fail-fast -p granule-benches --config profile.test.package.granule-benches.opt-level=0 \
    --config profile.test.package.granule-workloads.opt-level=0
