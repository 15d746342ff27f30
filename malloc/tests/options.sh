#!/usr/bin/env bash
# Usage: options.sh PREFIX PROFILE_PREFIX
# Tests what GRANULE_OPTIONS does to an unchanged program: its thread, forks, signals and dumps. The
# second installation has the feature `profile`. The tests mostly sleep, so they run side by side.
set -Eeuo pipefail
shopt -s nullglob dotglob
plain=$(realpath "$1") profiling=$(realpath "$2") tests=$(realpath "$(dirname "$0")")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "$0: ${FUNCNAME[*]}: failed: $BASH_COMMAND" >&2' ERR
cc -std=gnu11 -Wall -Wextra -Werror -fno-builtin -pthread "$tests/options.c" -o "$scratch/options"

# run PREFIX OPTIONS [forked] CASE: under a service's filter of system calls.
run() {
    timeout -s KILL "${PATIENCE_S:-60}" "$tests/../../.ci/sandboxed.py" \
        env "LD_PRELOAD=$1/lib/libgranule_malloc.so" "GRANULE_OPTIONS=$2" "$scratch/options" "${@:3}"
}

# has_files COUNT: the folder has so many files, and each is a whole profile.
has_files() {
    local files=(*)
    ((${#files[@]} == $1))
    (($1 == 0)) || gzip -t "${files[@]}"
}

names_the_leak() { [[ $(zcat "$@" | grep -ac hoard) != 0 ]]; }

# says TEXT OPTIONS CASE: the program succeeds, and its stderr is one line with this text.
says() {
    local said=$PWD.said
    run "$profiling" "${@:2}" 2>"$said"
    [[ $(wc -l <"$said") == 1 && $(<"$said") == granule:*"$1"* ]]
}

test_idle_workers_give_memory_back() { run "$plain" reclaimer=50ms forked worker_of_a_worker; }
test_a_child_that_execs_has_no_thread() { run "$plain" reclaimer=50ms forked prepare_and_exec; }
test_a_small_worker_gets_a_thread_in_time() { run "$plain" reclaimer=50ms forked slow_worker; }
test_vfork_starts_no_thread() { run "$plain" reclaimer=50ms forked vfork_in_worker; }

# Each of these lets the process end with its last thread, and reclaims until then.
test_main_exits() { run "$plain" reclaimer=1s main_exits >out; [[ $(<out) == done ]]; }
test_a_workers_main_exits() { run "$plain" reclaimer=1s forked main_exits >out; [[ $(<out) == done ]]; }
test_main_exits_with_dumps() {
    [[ $(LAST_WORDS=bye run "$profiling" reclaimer=1s,profile_dump=exit+SIGUSR2+1h main_exits) == *bye ]]
    has_files 1
}

test_exit_needs_no_lasting_thread_or_signal() {
    run "$profiling" profile=64K,profile_dump=exit forked leak_alone
    has_files 2
    names_the_leak heap.*.0.pb.gz
}

test_a_path_alone_dumps_at_exit_where_the_program_started() {
    run "$profiling" 'profile_path=my 100%%.gz' leak_and_move
    has_files 1
    names_the_leak 'my 100%.gz'
}

test_exit_on_a_small_stack() {
    run "$profiling" profile_dump=exit exits_on_a_small_stack
    names_the_leak heap.*
}

test_an_earlier_runs_files_stay() {
    for _ in 1 2; do run "$profiling" profile_path=%n.gz leak; done
    has_files 2
}

test_signal() {
    run "$profiling" profile_dump=SIGUSR2 signalled
    run "$profiling" profile_dump=SIGUSR2 forked signalled
    run "$profiling" profile_dump=SIGUSR2 signalled_while_blocking
    has_files 6
}

test_period_in_an_idle_worker() { run "$profiling" profile_dump=100ms forked two_periods; }

test_limit() {
    run "$profiling" soft_limit=32M,profile_dump=limit overruns
    run "$profiling" soft_limit=32M,profile_dump=limit forked overruns
    has_files 2
    names_the_leak heap.*
}

test_failures_are_one_line_and_leave_nothing() {
    says 'missing/heap: No such file' profile_path=missing/heap leak
    says 'taken over' profile_dump=SIGUSR2 takes_signal
    says SIGUSR1 profile_dump=SIGKILL leak
    ln -s elsewhere link
    says 'not a regular file' profile_path=link leak
    [[ -L link ]]
    rm link
    # The limit on a file's size stands in for a full disk. It does not apply to a pipe.
    said=$(trap '' XFSZ && ulimit -f 0 && run "$profiling" profile_path=heap leak 2>&1)
    [[ $said == *'heap: File too large'* ]]
    has_files 0
}

running=()
for test in $(compgen -A function test_); do
    (mkdir "$scratch/$test" && cd "$scratch/$test"; "$test") &
    running+=($!)
done
status=0
for job in "${running[@]}"; do wait "$job" || status=1; done
exit $status
