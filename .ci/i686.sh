#!/usr/bin/env bash
# 32-bit Linux, under qemu.
source "$(dirname "$0")/common.sh"

need_packages gcc-i686-linux-gnu libc6-dev-i386-cross qemu-user
use_target i686-unknown-linux-gnu i686-linux-gnu-gcc 'qemu-i386 -L /usr/i686-linux-gnu'
build_plugin
core_tests --skip layouts::every_medium
lint_target
