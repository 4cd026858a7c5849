"""Runs a parser on a document, in a limited process."""

from collections.abc import Callable
from pathlib import Path
from typing import Concatenate

from agypool.model.errors import InvalidInput
from agypool.model.limited_process import Limits, OverLimit, call_limited


class TooComplex(InvalidInput):
    """The parser went over its limits on this document."""


def parse[**P, T](parser: Callable[Concatenate[Path, P], T], path: Path, *args: P.args, **kwargs: P.kwargs) -> T:
    try:
        return call_limited(Limits.for_file(path.stat().st_size), parser, path.absolute(), *args, **kwargs)
    except OverLimit as error:
        raise TooComplex(f"The file is too complex: reading it {error}. Save a simpler copy, or split it.") from None
