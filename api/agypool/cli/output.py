"""Writes to the user. stdout gets the result, once, and everything else goes to stderr."""

import json
import logging
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from agypool.model.wording import for_simulated_pool

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_POOLS_OWN = ("batches", "error", "fleet", "gates", "holds", "waiting")
"""These keys of a result lead to the pool's own messages, and never to a user's data."""
_is_simulated = False


def mark_simulated() -> None:
    """Have every message from now on quote its commands for the simulated pool."""
    global _is_simulated
    _is_simulated = True
    logging.getLogger("agypool").addFilter(_reword_record)


def worded(message: str) -> str:
    return for_simulated_pool(message) if _is_simulated else message


def plain(text: str) -> str:
    """Remove control characters, so that text from a model or a file name cannot steer the terminal."""
    return _CONTROL.sub("", text)


def say(text: str) -> None:
    with suppress(OSError):  # the terminal may have hung up
        print(plain(worded(text)), file=sys.stderr, flush=True)


def print_text(text: str) -> None:
    text = text if text.endswith("\n") else f"{text}\n"
    sys.stdout.buffer.write((plain(text) if sys.stdout.isatty() else text).encode(errors="replace"))


def print_json(value: Any, indent: int | None = None) -> None:
    def dump(model: Any) -> Any:
        return _reword_json(model.model_dump(mode="json"))

    indent = 2 if indent is None and sys.stdout.isatty() else indent
    print_text(json.dumps(value, default=dump, ensure_ascii=False, indent=indent or None))


def _reword_json(value: Any, is_own: bool = False) -> Any:
    if not _is_simulated or not isinstance(value, list | dict):
        return value
    if isinstance(value, list):
        return [_reword_json(item, is_own) for item in value]
    changed = {key: _reword_json(value[key], is_own=True) for key in _POOLS_OWN if key in value}
    return value | changed | ({"message": worded(value["message"])} if is_own and "message" in value else {})


def _reword_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = worded(record.getMessage()), ()
    return True


def print_json_lines(values: Iterable[object]) -> None:
    for value in values:
        print_json(value, indent=0)
