#!/usr/bin/env bash
# Linux on aarch64 under qemu, with 4, 16 and 64 KiB pages.
source "$(dirname "$0")/common.sh"

need_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
use_target aarch64-unknown-linux-gnu aarch64-linux-gnu-gcc 'qemu-aarch64 -L /usr/aarch64-linux-gnu'
build_plugin
for page in 4096 16384 65536; do
    QEMU_PAGESIZE=$page core_tests
done
lint_target
