"""`python tests/bench [NAME ...]`: the benchmarks of docs/performance.md, as Markdown. Run it on a quiet machine."""

import argparse
import subprocess
import sys
from importlib import import_module
from pathlib import Path

SCRIPTS = ("waiting_clients", "chat_first_token", "console_pages")
"""These take options of their own when run directly."""
NAMES = (
    "sdk_engine",
    "token_cost",
    "trust",
    "reuse",
    "bad_night",
    "dispatch",
    "round_trips",
    "features",
    "file_formats",
    "scale",
    "storage",
    *SCRIPTS,
)

if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).parent.parent)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)}; default all")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    print(import_module("bench.stage").machine())
    for name in options.names or NAMES:
        if name in SCRIPTS:
            print(f"\n### {name}\n", flush=True)
            subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")], check=True)
        else:
            import_module(f"bench.{name}").main(options.runs)
