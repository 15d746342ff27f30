#!/usr/bin/env bash
# Linux on aarch64 under qemu, with 4, 16 and 64 KiB pages.
source "$(dirname "$0")/common.sh"

need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
use_target aarch64-unknown-linux-gnu aarch64-linux-gnu-gcc 'qemu-aarch64 -L /usr/aarch64-linux-gnu'
build_plugin
# With a page size that is not the host's, any program crashes in qemu when it prints a backtrace.
export RUST_BACKTRACE=0
# The sweeps over sizes are slow under qemu, so each page size gets a part of them.
QEMU_PAGESIZE=4096 core_tests --skip layouts::every_medium --skip layouts::borders --skip random::up_to
# These do not depend on the page size.
once=(--skip coroutines --skip library::)
QEMU_PAGESIZE=16384 core_tests "${once[@]}" --skip layouts::every --skip layouts::borders --skip random::small --skip random::up_to_huge
QEMU_PAGESIZE=65536 core_tests "${once[@]}" --skip layouts::every --skip random::small --skip random::up_to_large
lint_target
