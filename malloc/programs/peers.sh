#!/usr/bin/env bash
# Usage: peers.sh FOLDER. Puts preloadable peers there, and prints them as compare.py's arguments.
set -euo pipefail
out=$(realpath -m "${1:?give a folder for the libraries}")
cd "$(dirname "$0")"

# The folder of a crate that the benchmarks depend on.
source_of() {
    cargo metadata --format-version 1 | grep -o "\"[^\"]*/$1-[0-9][^/\"]*/Cargo.toml" | sort -u |
        sed 's/^"//; s,/Cargo.toml$,,'
}

# conda-forge's mimalloc does not replace malloc, so that one is built here.
micromamba create -q -y -p "$out/conda" -c conda-forge jemalloc gperftools >&2
shared=(-O3 -DNDEBUG -fPIC -shared -pthread -fvisibility=hidden -ftls-model=initial-exec)
mimalloc=$(source_of libmimalloc-sys)/mimalloc
cc "${shared[@]}" -DMI_MALLOC_OVERRIDE -DMI_SHARED_LIB -DMI_SHARED_LIB_EXPORT -fno-builtin-malloc \
    "-I$mimalloc/include" "$mimalloc/src/static.c" -o "$out/libmimalloc.so"
snmalloc=$(source_of snmalloc-sys)/upstream/src
c++ "${shared[@]}" -std=c++20 -mcx16 '-DSNMALLOC_EXPORT=__attribute__((visibility("default")))' \
    -DSNMALLOC_USE_WAIT_ON_ADDRESS=1 -DSNMALLOC_PLATFORM_HAS_GETENTROPY -DSNMALLOC_HAS_LINUX_FUTEX_H \
    -DSNMALLOC_HAS_LINUX_RANDOM_H "-I$snmalloc" "$snmalloc"/snmalloc/override/{malloc,new}.cc \
    -o "$out/libsnmalloc.so"

echo "mimalloc=$out/libmimalloc.so jemalloc=$out/conda/lib/libjemalloc.so" \
    "tcmalloc=$out/conda/lib/libtcmalloc_minimal.so snmalloc=$out/libsnmalloc.so"
