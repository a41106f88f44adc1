"""Fuzzes the parsers for longer than the tests do, and prints one example of each fault.

python tests/suites/fuzz.py [NAME...] --cases 5000 --first 1000
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[1])  # in its own folder, this file would hide tests/fuzz
from support import fuzzing  # noqa: E402


def place_of(fault):
    """How it ended, and our lines in its traceback."""
    lines = fault.detail.splitlines()
    return lines[0], *(line for line in lines if "/tosmith/" in line)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", help="a module of tests/fuzz, or MODULE.PARSER; default: all")
    parser.add_argument("--cases", type=int, default=5000)
    parser.add_argument("--first", type=int, default=1000)
    options = parser.parse_args()
    folder, faults = Path(tempfile.mkdtemp(prefix="tosmith-fuzz-")), 0
    for name in fuzzing.parsers(options.names):
        outcomes = fuzzing.fuzz(name, range(options.first, options.first + options.cases), folder / name)
        counts = Counter(each.verdict for each in outcomes)
        for fault in {place_of(each): each for each in outcomes if each.verdict == "fault"}.values():
            print(f"--- {name}, case {fault.case}: {fault.file}\n{fault.detail}")
        print(f"{name}: {counts['accepted']} accepted, {counts['refused']} refused, {counts['fault']} faults")
        faults += counts["fault"]
    print(f"The files, and a log of every verdict, are in {folder}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
