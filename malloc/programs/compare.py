#!/usr/bin/python3
"""Times programs on preloaded allocators, which take turns, and prints medians beside the first's."""

import argparse
import collections
import csv
import os
import random
from statistics import geometric_mean, mean, median

from programs import PROGRAMS, Allocator, workplace


def measure(libraries, names, rounds, record):
    order = list(libraries)
    for name in names:
        expected = None
        for _ in range(rounds):
            random.shuffle(order)
            for allocator in order:
                on = Allocator(libraries[allocator])
                result = PROGRAMS[name](on)
                expected = expected or result
                assert result == expected, f"{name} gave another result on {allocator}"
                record([name, allocator, f"{on.seconds:.4f}", f"{on.peak_mib:.1f}"])


def print_tables(rows, allocators):
    seconds, peaks = collections.defaultdict(list), collections.defaultdict(list)
    for name, allocator, time, peak in rows:
        seconds[name, allocator].append(float(time))
        peaks[name, allocator].append(float(peak))
    names = list(dict.fromkeys(name for name, _ in seconds))
    first, *others = allocators

    def ratio(name, other):
        return median(seconds[name, other]) / median(seconds[name, first])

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
    parser.add_argument("--only", nargs="*", choices=PROGRAMS, default=PROGRAMS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--raw", default=os.devnull, help="a CSV file to add the runs to; all in it count")
    options = parser.parse_args()
    pairs = (each.split("=", 1) for each in options.allocators)
    libraries = {name: path and os.path.abspath(path) for name, path in pairs}
    with open(options.raw, "a+", newline="") as raw, workplace():
        raw.seek(0)
        rows = list(csv.reader(raw))
        earlier = len(rows)
        measure(libraries, options.only, options.rounds, rows.append)
        csv.writer(raw, lineterminator="\n").writerows(rows[earlier:])
    print_tables(rows, list(libraries))


main()
