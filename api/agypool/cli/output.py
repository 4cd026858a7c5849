"""Writes to the user. stdout gets the result, once, and everything else goes to stderr."""

import json
import re
import sys
from contextlib import suppress
from typing import Any

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Remove control characters, so that text from a model or a file name cannot steer the terminal."""
    return _CONTROL.sub("", text)


def say(text: str) -> None:
    with suppress(OSError):  # the terminal may have hung up
        print(plain(text), file=sys.stderr, flush=True)


def print_text(text: str) -> None:
    text = text if text.endswith("\n") else f"{text}\n"
    sys.stdout.buffer.write((plain(text) if sys.stdout.isatty() else text).encode(errors="replace"))


def print_json(value: Any, indent: int | None = None) -> None:
    def dump(model: Any) -> Any:
        return model.model_dump(mode="json")

    indent = 2 if indent is None and sys.stdout.isatty() else indent
    print_text(json.dumps(value, default=dump, ensure_ascii=False, indent=indent or None))
