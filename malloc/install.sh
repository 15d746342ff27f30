#!/usr/bin/env bash
# Usage: install.sh PREFIX [CARGO ARGUMENT...]
# Builds the libraries for Linux, and installs them with the header and the pkg-config files.
set -euo pipefail
prefix=$(realpath -m "${1:?give the prefix to install in, such as /usr/local}")
cd "$(dirname "$0")"

built=${CARGO_TARGET_DIR:-../target}/${CARGO_BUILD_TARGET-}/release

# The library for plugins, which has only the granule_ names.
arguments=()
for argument in "${@:2}"; do [[ $argument = --no-default-features ]] || arguments+=("$argument"); done
cargo rustc --release -p granule-malloc --no-default-features --crate-type cdylib "${arguments[@]}" -- \
    -C link-arg=-Wl,-soname,libgranule_prefixed.so
install -D -m 755 "$built/libgranule_malloc.so" "$prefix/lib/libgranule_prefixed.so"

cargo build --release -p granule-malloc "${@:2}"
install -D -m 755 -t "$prefix/lib" "$built/libgranule_malloc.so"
install -D -m 644 -t "$prefix/lib" "$built/libgranule_malloc.a"
install -D -m 644 -t "$prefix/lib/pkgconfig" granule.pc granule-prefixed.pc
install -D -m 644 -t "$prefix/include" include/granule.h
