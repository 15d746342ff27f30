#!/usr/bin/env bash
# The C library: its own promises, and other people's programs on it.
source "$(dirname "$0")/common.sh"

need_packages g++ git libpython3.11-testsuite lua5.4 pkg-config python3 redis-server rocksdb-tools \
    sqlite3 time
malloc/install.sh "$PREFIX/plain" -q
malloc/programs/same.py "$PREFIX/plain/lib/libgranule_malloc.so" &
programs=$!
trap 'kill $programs 2>/dev/null || true' EXIT

CARGO_TARGET_DIR=$PREFIX/checked/target malloc/install.sh "$PREFIX/checked" -q --features checked,profile
malloc/tests/interface.sh "$PREFIX/plain" "$PREFIX/checked"
need_packages golang-go
malloc/tests/profile.sh "$PREFIX/checked"
wait $programs
