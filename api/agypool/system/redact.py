"""Keeps secrets out of errors and logs."""

import re
from collections.abc import Iterable

_CREDENTIAL_PATTERNS = (
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{20,}",
    r"(?<=Bearer )[\w.~+/-]{12,}=*",
    r"(?<=://)[^/\s:@]{0,200}:[^/\s]{1,200}(?=@)",
    r"(?:(?<=[?&]key=)|(?<=password=))[^&\s\"\\]+",
)
_MIN_SECRET_LENGTH = 8


class Redactor:
    """Replaces the given values, and whatever has the shape of a credential."""

    def __init__(self, secrets: Iterable[str | None] = ()) -> None:
        known = [secret for secret in secrets if secret and len(secret) >= _MIN_SECRET_LENGTH]
        known.sort(key=len, reverse=True)  # One secret may be the start of another.
        self._pattern = re.compile("|".join([*map(re.escape, known), *_CREDENTIAL_PATTERNS]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub("***", text)
