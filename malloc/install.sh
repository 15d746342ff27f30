#!/usr/bin/env bash
# Usage: install.sh PREFIX [CARGO ARGUMENT...]
# Builds the libraries for Linux, and installs them with the header and the pkg-config file.
set -euo pipefail
prefix=$(realpath -m "${1:?give the prefix to install in, such as /usr/local}")
cd "$(dirname "$0")"

cargo build --release -p granule-malloc "${@:2}"
built=${CARGO_TARGET_DIR:-../target}/${CARGO_BUILD_TARGET-}/release
install -D -m 755 -t "$prefix/lib" "$built/libgranule_malloc.so"
install -D -m 644 -t "$prefix/lib" "$built/libgranule_malloc.a"
install -D -m 644 -t "$prefix/lib/pkgconfig" granule.pc
install -D -m 644 -t "$prefix/include" include/granule.h
