#!/usr/bin/env bash
# Usage: interface.sh PREFIX CHECKED_PREFIX
# Tests the installed library's own promises: linked, preloaded and checked. The second prefix has the
# two libgranule_malloc files, built with the features `checked` and `profile`.
set -euo pipefail
plain=$(realpath "$1") checked=$(realpath "$2") tests=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0:$LINENO: failed: $BASH_COMMAND" >&2' ERR
cd "$scratch"

read -ra granule < <(PKG_CONFIG_PATH=$plain/lib/pkgconfig pkg-config --cflags --libs granule)
read -ra prefixed < <(PKG_CONFIG_PATH=$plain/lib/pkgconfig pkg-config --cflags --libs granule-prefixed)
read -ra with_private < <(PKG_CONFIG_PATH=$plain/lib/pkgconfig pkg-config --static --libs granule)
archive=("-I$plain/include" -Wl,--undefined=malloc "$plain/lib/libgranule_malloc.a")
# Without builtins, the compiler neither removes a call nor assumes its result.
c=(cc -std=gnu11 -Wall -Wextra -Werror -fno-builtin -pthread)
cpp=(c++ -std=c++17 -Wall -Wextra -Werror -fno-builtin -pthread)

"${c[@]}" "$tests/calls.c" "${granule[@]}" -o prefixed
"${c[@]}" -DUNPREFIXED -w "$tests/calls.c" "${granule[@]}" -o unprefixed
"${c[@]}" -DUNPREFIXED -w "$tests/calls.c" "${archive[@]}" -static -Wl,--gc-sections -o static 2>/dev/null
"${c[@]}" "$tests/life.c" "${granule[@]}" -o life
"${c[@]}" -shared -fPIC "$tests/thread_local.c" -o local0.so
for copy in {1..40}; do cp local0.so "local$copy.so"; done
"${c[@]}" "$tests/operated.c" "${granule[@]}" -o operated
"${c[@]}" "$tests/operated.c" "${archive[@]}" -o operated-linked
"${c[@]}" "$tests/operated.c" "-I$plain/include" "-L$checked/lib" -static "${with_private[@]}" \
    -Wl,--gc-sections -o operated-static 2>/dev/null
"${c[@]}" "$tests/glibc_names.c" "${granule[@]}" -o names
"${c[@]}" "$tests/glibc_names.c" "${archive[@]}" -static -Wl,--gc-sections -o names-static 2>/dev/null
for name in clock resolver sparse; do "${c[@]}" "$tests/$name.c" -o $name; done
"${c[@]}" "$tests/host.c" -o host
"${c[@]}" -w "$tests/faults.c" -o faults
"${cpp[@]}" "$tests/operators.cpp" -o operators
"${cpp[@]}" "$tests/operators.cpp" -DREPLACING -Wno-sized-deallocation -o replacing
"${cpp[@]}" "$tests/operators.cpp" -shared -fPIC -o operators.so
"${cpp[@]}" "$tests/operators.cpp" "${archive[@]}" -o linked
"${cpp[@]}" "$tests/operators.cpp" "${archive[@]}" -DSTATIC_RUNTIME -static-libstdc++ \
    -Wl,--undefined=_ZSt17__throw_bad_allocv -o self-contained
"${cpp[@]}" "$tests/own_malloc.cpp" -o own-malloc
"${cpp[@]}" "$tests/plugin.cpp" -O2 -shared -fPIC "${prefixed[@]}" -o plugin-prefixed.so
"${cpp[@]}" "$tests/plugin.cpp" -O2 -shared -fPIC "${granule[@]}" -o plugin-replacing.so
"${cpp[@]}" "$tests/../examples/server.cpp" "${granule[@]}" -o server

# Every function that the library takes from glibc allocates here, except those that compiled code calls
# to copy, fill or compare bytes and to find errno.
imports=$(nm -Du "$plain/lib/libgranule_malloc.so" | sed -n 's/.* U \(.*\)@GLIBC.*/\1/p' |
    grep -vxE 'mem(cpy|move|set|cmp)|bcmp|__errno_location')
printf 'WRAP(%s)\n' $imports >imports.h
"${c[@]}" -I. "$tests/life.c" "$tests/interposer.c" "${archive[@]}" $(printf -- '-Wl,--wrap=%s ' $imports) -o interposed

# Whether this function would call malloc depends on the version of glibc, so no run can rule that out.
[[ $(nm -D "$plain/lib/libgranule_malloc.so" "$checked/lib/libgranule_malloc.so") != *__tls_get_addr* ]]
# The library that replaces malloc reads its thread's heap without a call. The other replaces nothing.
[[ $(uname -m) != x86_64 || $(readelf -rW "$plain/lib/libgranule_malloc.so") != *TLSDESC* ]]
[[ -z $(nm -D --defined-only "$plain/lib/libgranule_prefixed.so" | grep -v ' granule_') ]]

./static
./names-static
./interposed ./local*.so
./linked
./self-contained
for prefix in "$plain" "$checked"; do
    preloaded=(env "LD_PRELOAD=$prefix/lib/libgranule_malloc.so")
    "${preloaded[@]}" ./unprefixed
    "${preloaded[@]}" ./life ./local*.so
    "${preloaded[@]}" USE_UP_KEYS=1 ./life ./local*.so
    "${preloaded[@]}" ./operators
    "${preloaded[@]}" ./replacing
    "${preloaded[@]}" ./host ./operators.so
    "${preloaded[@]}" ./own-malloc
    "${preloaded[@]}" ./resolver
done
LD_PRELOAD=$plain/lib/libgranule_malloc.so ./sparse
LD_LIBRARY_PATH=$plain/lib ./names
for plugin in ./plugin-*.so; do
    LD_LIBRARY_PATH=$plain/lib ./host libstdc++.so.6 "$plugin"
    LD_LIBRARY_PATH=$plain/lib LD_PRELOAD=libgranule_malloc.so ./host libstdc++.so.6 "$plugin"
done
echo '@2001-02-03 04:05:06' >time
for faketime in /usr/lib/*/faketime/libfaketime{,MT}.so.1; do
    timeout 60 env FAKETIME_TIMESTAMP_FILE=time FAKETIME_NO_CACHE=1 \
        "LD_PRELOAD=$plain/lib/libgranule_malloc.so $faketime" ./clock
    timeout 60 env FAKETIME_TIMESTAMP_FILE=time FAKETIME_NO_CACHE=1 GRANULE_OPTIONS=profile=4K \
        "LD_PRELOAD=$checked/lib/libgranule_malloc.so $faketime" ./clock
done
LD_LIBRARY_PATH=$plain/lib ./prefixed
LD_LIBRARY_PATH=$plain/lib ./server

GRANULE_OPTIONS=soft_limit=8M ./operated-linked
GRANULE_OPTIONS=soft_limit=8M,profile=512K ./operated-static static.pb.gz
LD_PRELOAD=$checked/lib/libgranule_malloc.so GRANULE_OPTIONS=soft_limit=8M,profile=4K ./operated heap.pb.gz
gunzip heap.pb.gz
grep -q hoard heap.pb
"$tests/../../.ci/sandboxed.py" \
    env "LD_PRELOAD=$checked/lib/libgranule_malloc.so" GRANULE_OPTIONS=profile=4K ./life ./local*.so
LD_PRELOAD=$checked/lib/libgranule_malloc.so GRANULE_OPTIONS=profile=4K ./operators

# is_reported FAULT SIZE...
is_reported() {
    for size in "${@:2}"; do
        report=$(ulimit -c 0; LD_PRELOAD=$checked/lib/libgranule_malloc.so ./faults "$1" "$size" 2>&1 || true)
        [[ $report == "granule: $1 at "* ]] || { echo "$1 of $size bytes gave: $report" >&2; return 1; }
    done
}
is_reported 'double free' 40 2000 20000 200000 20000000
is_reported 'misaligned pointer' 40 2000 20000 200000
is_reported 'foreign pointer' 40
is_reported 'write after free' 40 2000
