"""Keeps secrets out of errors and logs."""

import re
from collections.abc import Iterable

_SHAPES = (
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{20,}",
    r"(?<=Bearer )[\w.~+/-]{12,}=*",
    r"(?<=://)[^/\s:@]{0,200}:[^/\s]{1,200}(?=@)",
    r"(?:(?<=[?&]key=)|(?<=password=))[^&\s\"\\]+",
)
_SHORTEST = 8


class Redactor:
    """Replaces the given values, and whatever has the shape of a credential."""

    def __init__(self, secrets: Iterable[str | None] = ()) -> None:
        known = sorted((s for s in secrets if s and len(s) >= _SHORTEST), key=len, reverse=True)
        self._pattern = re.compile("|".join([*map(re.escape, known), *_SHAPES]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub("***", text)
