#!/usr/bin/env bash
# The interface tests on the portable fallback. WebAssembly and Android are compiled, not run.
source "$(dirname "$0")/common.sh"

# The sweeps over sizes would test only the system's allocator.
RUSTFLAGS='--cfg granule_fallback' cargo test -q --no-fail-fast --target-dir "$PREFIX/fallback" \
    -p granule --features allocator-api2 --test api --test model --config profile.test.opt-level=1 -- \
    --skip layouts::every --skip layouts::borders --skip random::up_to

for target in wasm32-unknown-unknown aarch64-linux-android; do
    use_target $target
    lint_target
done
