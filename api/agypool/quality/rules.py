"""What a batch asks of its answers."""

from typing import NamedTuple


class Rules(NamedTuple):
    fields: tuple[str, ...]
    checks: tuple[str, ...] = ()
    verify: tuple[str, ...] = ()
    """Every value of these fields must be printed, text included."""
    no_verify: tuple[str, ...] = ()
    """These fields are computed, and are not looked for."""
    require: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    """The schema of these fields is an enum, a constant or a boolean."""
    hints: tuple[tuple[str, str], ...] = ()
    """Pairs a field with its description."""
    has_records: bool = False
    """Each answer is one of the document's records."""
    is_part: bool = False
    """The answer is for some pages of a longer document."""
