#!/usr/bin/env bash
# Usage: profile.sh PREFIX
# Tests the profiles of C programs, as Go's pprof reads them. The installation has the feature `profile`.
set -Eeuo pipefail
prefix=$(realpath "$1") sources=$(realpath "$(dirname "$0")")/profile
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0:${BASH_LINENO[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
cd "$scratch"

flags=(-g -Wall -Wextra -Werror -fno-builtin -fomit-frame-pointer -pthread "-I$prefix/include")
shared=("-L$prefix/lib" "-Wl,-rpath,$prefix/lib" -lgranule_malloc)
static=(-static -Wl,--gc-sections,--undefined=malloc "$prefix/lib/libgranule_malloc.a")
pprof=$(go tool -n pprof)

# A deadlock must end the test.
run() { rm -f ./*.pb.gz && timeout 60 "$@"; }
# top [FLAG...] [BINARY] PROFILE: prints "flat NAME" for each function that allocated 32 MiB, and "cum NAME"
# for those and their callers.
top() {
    "$pprof" -top -unit=MB "$@" 2>/dev/null |
        awk '$2 ~ /%$/ { if ($1 + 0 >= 32) print "flat", $6; if ($4 + 0 >= 32) print "cum", $6 }'
}
# has TEXT LINE... and lacks TEXT WORD
has() { for line in "${@:2}"; do grep -qxF "$line" <<<"$1" || { echo "no '$line' in: $1" >&2; return 1; }; done; }
lacks() { [[ $1 != *"$2"* ]] || { echo "'$2' in: $1" >&2; return 1; }; }
# The names that the dump itself wrote.
named() { top -symbolize=none "$@" named.pb.gz; }
build_id() { readelf -n "$1" | awk '/Build ID/ { print $3 }'; }

cc "${flags[@]}" "$sources/cases.c" "${shared[@]}" -o cases
cc "${flags[@]}" "$sources/cases.c" "${shared[@]}" -no-pie -Wl,--build-id=none -o fixed

# A stripped program's leak is named from the unstripped build, and a redeployed one names its own.
for program in cases fixed; do
    strip $program -o stripped
    run ./stripped hoard
    lacks "$(named)" hoard
    has "$(top $program named.pb.gz)" 'flat hoard' 'cum main'
    has "$(top $program bare.pb.gz)" 'flat hoard' 'cum main'
    cp $program deployed && cp /bin/true next
    run ./deployed redeployed deployed next
    has "$(named)" 'flat hoard' 'cum redeployed'
done
run ./cases hoard
lacks "$(top -symbolize=none bare.pb.gz)" hoard
offset=$(readelf -lW cases | awk '$1 == "LOAD" && $8 == "E" { print $2 }')
"$pprof" -raw -symbolize=none bare.pb.gz | grep -E "^1: 0x[1-9a-f].*/$(printf %#x "$offset") $PWD/cases $(build_id cases)" >/dev/null

# Names come from a separate debug file too.
objcopy --only-keep-debug cases cases.debug
objcopy --strip-all --add-gnu-debuglink=cases.debug cases linked
run ./linked hoard
has "$(named)" 'flat hoard'

# The two plugins have the same layout, so a name from the wrong one would fit.
with_plugins() { cp first.built first.so && cp other.built other.so && sleep 0.02 && run ./cases "$1" ./first.so ./other.so; }
for id in none sha1; do
    for name in first other; do
        cc "${flags[@]}" -shared -fPIC -DNAME=${name}_leak -Wl,--build-id=$id "$sources/plugin.c" -o $name.built
    done
    with_plugins opened_late
    has "$(named)" 'flat first_leak' 'cum main'
    for case in upgraded swapped reloaded; do
        with_plugins $case
        found=$(top named.pb.gz; top bare.pb.gz)
        has "$found" "cum $case"
        lacks "$found" other_leak
    done
done
# With build ids, an unloaded plugin keeps its names, and a replaced one its id.
with_plugins both_in_turn
has "$(named)" 'flat first_leak' 'flat other_leak'
with_plugins upgraded
"$pprof" -raw -symbolize=none named.pb.gz | grep -F "first.so (deleted) $(build_id first.built)" >/dev/null

cc "${flags[@]}" -shared -fPIC -s "$sources/sizeless.c" -o sizeless.so
run ./cases opened_late ./sizeless.so
has "$(named)" 'cum first_leak'
lacks "$(named)" never_ran

with_plugins loader_busy
has "$(named)" 'flat hoard'
for case in interrupted realigned loader_locked; do
    run ./cases $case
    has "$(named)" 'flat hoard' "cum $case" 'cum main'
done
for case in small_stack coroutine false_table; do
    run ./cases $case
    has "$(named)" 'flat hoard'
done

run ./cases fork_handlers
run ./cases labelled
has "$(named -tagfocus=label=tenant)" 'flat hoard'
lacks "$(named -tagfocus=label=query)" hoard

c++ "${flags[@]}" "$sources/frames.cpp" "${shared[@]}" -o frames
c++ "${flags[@]}" "$sources/frames.cpp" "${static[@]}" -o frames-static 2>/dev/null
for program in frames frames-static; do
    run ./$program
    has "$(named)" 'flat hoard' 'cum main'
done
