#!/usr/bin/env bash
# Windows with the MSVC standard library, under Wine.
source "$(dirname "$0")/common.sh"

source .ci/wine/env.sh
export RUSTFLAGS="-L$PREFIX/win -Clink-arg=$PREFIX/win/crt.o -Clink-arg=u.lib -Clink-arg=n.lib"
use_target x86_64-pc-windows-msvc "$(rustc --print target-libdir)/../bin/rust-lld"
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUNNER=wine
# The stand-in for the C runtime can start a program, but not a DLL.
core_tests --skip library::
