"""Repairs what a power cut can leave of the server's log of writes."""

import os
from pathlib import Path

import structlog

_BLOCK = 1 << 16


def trim_torn_log(folder: Path) -> None:
    """Cut the zeros off the end of the log. They stand for writes that never reached the disk, nor were confirmed.

    The server drops an unfinished last command by itself. Damage elsewhere is left to a person, since mending it loses
    all that follows.
    """
    for path in folder.glob("appendonlydir/*.incr.aof"):
        with path.open("r+b") as file:
            end = size = file.seek(0, os.SEEK_END)
            while end:
                start = file.seek(max(end - _BLOCK, 0))
                if (end := start + len(file.read(end - start).rstrip(b"\0"))) > start:
                    break
            if end < size:
                file.truncate(end)
                structlog.get_logger().warning("torn_log_trimmed", file=path.name, zeros=size - end)
