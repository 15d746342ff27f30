#!/usr/bin/python3
"""Checks that programs, and parts of CPython's test suite, give the same results as on glibc."""

import argparse
import contextlib
import os
import sys
import xml.etree.ElementTree as xml

from programs import PROGRAMS, PYTHON, Allocator, redis_snapshot, workplace

QUICK = "array ctypes deque dict fork1 json list mmap struct thread threading_local"
MORE = """ast bigmem bytes bz2 codecs collections compile csv decimal descr exceptions functools gc
    generators hashlib heapq itertools long lzma marshal memoryio memoryview ordered_dict pickle queue re
    set sort threading tracemalloc tuple unicode weakref xml_etree_c zlib"""


def suite(module):
    """One module of the suite as a program, whose result is how each of its tests ended."""

    def run(on):
        with contextlib.suppress(FileNotFoundError):
            os.remove("report.xml")
        # Some tests fail on any allocator, where Debian has changed Python.
        with contextlib.suppress(RuntimeError):
            on.run(PYTHON, "-m", "test", "--junit-xml", os.path.abspath("report.xml"), module)
        cases = list(xml.parse("report.xml").iter("testcase"))
        assert cases, f"{module} ran no test"
        endings = {"skipped", "failure", "error"}
        return [(case.get("name"), endings & {part.tag for part in case}) for case in cases]

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", nargs="+", type=os.path.abspath)
    parser.add_argument("--long", action="store_true", help="run more of CPython's suite")
    options = parser.parse_args()
    modules = [f"test_{name}" for name in f"{QUICK} {MORE if options.long else ''}".split()]
    has_differed = False
    with workplace():
        checks = PROGRAMS | {"redis_snapshot": redis_snapshot} | {module: suite(module) for module in modules}
        for name, program in checks.items():
            expected = program(Allocator(None))
            wrong = [each for each in options.libraries if program(Allocator(each)) != expected]
            tests = f" ({len(expected)} tests)" if name in modules else ""
            print(f"{name}{tests}: {f'differs on {wrong}' if wrong else 'the same'}", flush=True)
            has_differed |= bool(wrong)
    sys.exit(has_differed)


main()
