"""Reads the passwords for locked documents."""

from collections.abc import Sequence
from pathlib import Path

from agypool.model.errors import InvalidInput
from agypool.system.text import NotText, decode

_MOST_BYTES, _MOST_PASSWORDS = 100_000, 100


def locked(what: str, tried: Sequence[str] = ()) -> InvalidInput:
    fix = "None in the password file opens it" if tried else "Give it with --password-file"
    return InvalidInput(f"The {what} is locked with a password. {fix}.")


def read_passwords(path: Path) -> tuple[str, ...]:
    try:
        with path.open("rb") as file:
            data = file.read(_MOST_BYTES + 1)
        passwords = tuple(filter(None, decode(data[:_MOST_BYTES]).text.splitlines()))
    except (OSError, NotText) as error:
        problem = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else error
        raise InvalidInput(f"The password file {path} {problem}.") from None
    if not 0 < len(passwords) <= _MOST_PASSWORDS or len(data) > _MOST_BYTES:
        raise InvalidInput(f"The password file {path} must have from 1 to {_MOST_PASSWORDS} lines, each a password.")
    return passwords
