"""Tracks which of a job's files the model has read to the end."""

import math
import re
from collections.abc import Collection, Mapping

_LINES_SHOWN = re.compile(r"(\d{1,9}) lines?, \d+ bytes")


class ReadTracker:
    def __init__(self, must_read: Mapping[str, int]) -> None:
        """Take the number of lines of each file, or 0 for a file that is opened whole, such as a PDF."""
        self.read = frozenset[str]()
        self.unread = {name: set(range(1, lines + 1)) for name, lines in must_read.items()}
        """The numbers of the lines that the model has not seen, by file. A file that it has read is left out."""

    def add(self, names: Collection[str], first: int, last: int, output: str) -> None:
        """Count one call of the file tool. A bound that agy does not report is 0, and `output` is its summary."""
        first = max(first, 1)
        shown = _LINES_SHOWN.match(output)
        last_shown = first + int(shown[1]) - 1 if shown else 0
        end = min(filter(None, (last, last_shown)), default=math.inf)
        for name in self.unread.keys() & names:
            self.unread[name] = {line for line in self.unread[name] if not first <= line <= end}
            if not self.unread[name]:
                del self.unread[name]
                self.read |= {name}
