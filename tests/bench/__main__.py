"""`python tests/bench [NAME ...]`: the benchmarks of docs/performance.md, as Markdown. Run it on a quiet machine."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

NAMES = ("tokens", "bad_night", "dispatch", "doors", "storage")

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parent.parent)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)}; default all")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print(import_module("bench.stage").machine())
    for name in options.names or NAMES:
        import_module(f"bench.{name}").main(options.runs)
