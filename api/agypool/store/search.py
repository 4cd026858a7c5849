"""Looks through a batch's rows for what no index knows. Each step is short, so that Redis goes on serving claims."""

from collections.abc import Iterator
from itertools import islice

from pydantic_core import from_json

from agypool.model.row import REREADING
from agypool.store import Store

_FIRST_STEP, _LONGEST_STEP = 8, 1000
_MOST_SKIPPED = 20_000


def neighbour(store: Store, batch_id: str, where: str | None, number: int, is_backward: bool = False) -> int | None:
    """Give the next row with this status, code or tag. A doubtful row that a model reads again is passed over."""
    rows = islice(_scan(store, batch_id, where, number, "code", is_backward), _MOST_SKIPPED)
    return next((found for found, code in rows if (where, code) != ("review", REREADING)), None)


def file_names(store: Store, batch_id: str, after: int = 0) -> Iterator[tuple[int, str]]:
    """Give the number and the file name of each row of an extraction, in order."""
    for number, columns in _scan(store, batch_id, None, after, "columns"):
        yield number, from_json(columns or "{}").get("_file", "")


def _scan(
    store: Store, batch_id: str, where: str | None, number: int, field: str, is_backward: bool = False
) -> Iterator[tuple[int, str | None]]:
    size, step = _FIRST_STEP, -1 if is_backward else 1
    while True:
        numbers, values = store.scripts.run("scan_rows", batch_id, where or "all", number, step, size, field)
        yield from zip(map(int, numbers), values, strict=True)
        if len(numbers) < size:
            return
        number, size = int(numbers[-1]), min(8 * size, _LONGEST_STEP)
