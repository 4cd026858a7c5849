"""Serve until interrupted. AGY_SIM_SCENARIO names a scenario, and AGY_SIM_STATE the folder of the log."""

import signal
import sys
from importlib import import_module
from pathlib import Path

sys.path[0] = str(Path(__file__).parents[2])
server = import_module("gemini.server")
print(f"export GOOGLE_GEMINI_BASE_URL={server.Gemini().url} GEMINI_API_KEY={server.KEY}", flush=True)
signal.pause()
