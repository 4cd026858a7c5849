"""Defines `top`, which shows the overview live."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live

from agypool.cli import top_screen, views
from agypool.cli.options import COMMON, Common
from agypool.model.errors import PoolUnavailable
from agypool.reports.overview import is_simulated

_EVERY = 1.0
_HOURS = 1


def top(*, common: Common = COMMON) -> None:
    pool, console = common.pool(), Console()
    overview, trouble = pool.overview(hours=_HOURS), None
    if common.json or not sys.stdout.isatty() or console.is_dumb_terminal:
        common.show(overview, views.overview(overview))
        return
    with _single_keys(), Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            simulated = is_simulated(pool.settings, overview.fleet)
            live.update(top_screen.draw(overview, *console.size, simulated, trouble), refresh=True)
            if _told_to_leave(_EVERY):
                return
            try:
                overview, trouble = pool.overview(hours=_HOURS), None
            except PoolUnavailable as error:
                trouble = error.message


@contextmanager
def _single_keys() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin) if sys.stdin.isatty() else None
    try:
        if before:
            tty.setcbreak(sys.stdin)
        yield
    finally:
        if before and sys.stdin.isatty():  # the terminal may have hung up
            termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, before)


def _told_to_leave(seconds: float) -> bool:
    if not sys.stdin.isatty():
        time.sleep(seconds)
    elif select.select([sys.stdin], [], [], seconds)[0]:
        keys = os.read(sys.stdin.fileno(), 64)
        return not keys or b"q" in keys.lower()
    return False
