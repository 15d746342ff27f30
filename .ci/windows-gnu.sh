#!/usr/bin/env bash
# Windows with the GNU toolchain, under Wine.
source "$(dirname "$0")/common.sh"

source .ci/wine/env.sh
use_target x86_64-pc-windows-gnu
export CARGO_TARGET_X86_64_PC_WINDOWS_GNU_RUNNER=wine
build_plugin
core_tests
lint_target
