#!/usr/bin/env bash
# Linux with musl, statically linked.
source "$(dirname "$0")/common.sh"

use_target x86_64-unknown-linux-musl
cargo test -q --no-fail-fast -p granule --lib --test api --test model --test host --test memory -- --skip scenario::
lint_target
