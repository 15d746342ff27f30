#!/usr/bin/python3
"""Times programs on preloaded allocators, and prints medians beside the first's.

A single-threaded program runs on all the allocators at once, pinned to one core, and is compared on
CPU time. The others take turns, and are compared on elapsed time.
"""

import argparse
import collections
import csv
import os
import random
from concurrent.futures import ThreadPoolExecutor
from statistics import geometric_mean, mean, median

from programs import PROGRAMS, SINGLE_THREADED, Allocator, workplace


def measure(libraries, name, rounds):
    """Yields a row for each run of one program."""
    program, order, expected = PROGRAMS[name], list(libraries), None
    shares_core = program in SINGLE_THREADED
    cores = os.sched_getaffinity(0)
    core = min(cores) if shares_core else None
    # Redis's clients inherit this, and so keep off the servers' core.
    os.sched_setaffinity(0, cores - {core} or cores)
    # Runs that take turns are noisier.
    for _ in range(rounds if shares_core else 2 * rounds):
        random.shuffle(order)
        runs = [Allocator(libraries[allocator], core) for allocator in order]
        with ThreadPoolExecutor(len(runs) if shares_core else 1) as pool:
            results = list(pool.map(program, runs))
        for allocator, on, result in zip(order, runs, results):
            expected = expected or result
            assert result == expected, f"{name} gave another result on {allocator}"
            yield [name, allocator, f"{on.seconds:.4f}", f"{on.peak_mib:.1f}"]
    os.sched_setaffinity(0, cores)


def print_tables(rows, allocators):
    seconds, peaks = collections.defaultdict(list), collections.defaultdict(list)
    for name, allocator, time, peak in rows:
        seconds[name, allocator].append(float(time))
        peaks[name, allocator].append(float(peak))
    names = [name for name in PROGRAMS if all(seconds[name, it] for it in allocators)]
    first, *others = allocators

    def ratio(name, other):
        return median(theirs / ours for theirs, ours in zip(seconds[name, other], seconds[name, first]))

    def line(*cells):
        print("|", " | ".join(cells), "|")

    line(f"Time over {first}'s", f"{first} (s)", *others)
    line(*["---"] * (1 + len(allocators)))
    for name in names:
        line(name, f"{median(seconds[name, first]):.2f}", *(f"{ratio(name, it):.2f}" for it in others))
    line("geometric mean", "", *(f"{geometric_mean(ratio(name, it) for name in names):.2f}" for it in others))
    print()
    line("Peak (MiB)", *allocators)
    line(*["---"] * (1 + len(allocators)))
    for name in names:
        line(name, *(f"{median(peaks[name, it]):.0f}" for it in allocators))
    line("mean", *(f"{mean(median(peaks[name, it]) for name in names):.1f}" for it in allocators))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("allocators", nargs="+", metavar="NAME=LIBRARY", help="no library means glibc")
    parser.add_argument("--only", nargs="+", choices=PROGRAMS, default=PROGRAMS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--raw", default=os.devnull, help="a CSV file of the runs; those of other programs stay in it")
    options = parser.parse_args()
    if options.rounds < 1 or not all("=" in each for each in options.allocators):
        parser.error("--rounds is at least 1, and an allocator is NAME=LIBRARY")
    pairs = (each.split("=", 1) for each in options.allocators)
    libraries = {name: path and os.path.abspath(path) for name, path in pairs}
    with open(options.raw, "a+", newline="") as raw:
        raw.seek(0)
        rows = [row for row in csv.reader(raw) if row[0] not in options.only]
    with workplace():
        rows += [row for name in options.only for row in measure(libraries, name, options.rounds)]
    with open(options.raw, "w", newline="") as raw:
        csv.writer(raw, lineterminator="\n").writerows(rows)
    print_tables(rows, list(libraries))


main()
