#!/usr/bin/env bash
# macOS is compiled, not run.
source "$(dirname "$0")/common.sh"

use_target aarch64-apple-darwin
lint_target
