#!/usr/bin/env bash
# The C library: its own promises, and other people's programs on it.
source "$(dirname "$0")/common.sh"

need_packages g++ git libfaketime libpython3.11-testsuite lua5.4 pkg-config python3 python3-seccomp \
    redis-server rocksdb-tools sqlite3 systemd time
malloc/install.sh "$PREFIX/plain" -q
malloc/programs/same.py "$PREFIX/plain/lib/libgranule_malloc.so" &
programs=$!
trap 'kill $programs 2>/dev/null || true' EXIT

install -D -t "$PREFIX/checked/include" malloc/include/granule.h
cargo build -q --release -p granule-malloc --features checked,profile --target-dir "$PREFIX/checked/target"
install -D -t "$PREFIX/checked/lib" "$PREFIX"/checked/target/release/libgranule_malloc.{so,a}
malloc/tests/interface.sh "$PREFIX/plain" "$PREFIX/checked"
malloc/tests/options.sh "$PREFIX/plain" "$PREFIX/checked"
need_packages golang-go
malloc/tests/profile.sh "$PREFIX/checked"
wait $programs
