"""agy-sim, an executable stand-in for Google's Antigravity CLI. See docs/simulator.md.

It imports nothing from the pool, so that it cannot share the pool's mistakes about agy. Tests launch it
thousands of times, which is why it does without argparse, dataclasses, subprocess and uuid.
"""

import time

STARTED = time.time()
