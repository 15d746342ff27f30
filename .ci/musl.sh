#!/usr/bin/env bash
# Linux with musl, statically linked.
source "$(dirname "$0")/common.sh"

use_target x86_64-unknown-linux-musl
# A standard library built from source comes without musl itself, so nothing can be linked.
[[ -v CARGO_UNSTABLE_BUILD_STD ]] || cargo test -q --no-fail-fast -p granule --lib --test api --test model --test host --test memory -- --skip scenario::
lint_target
