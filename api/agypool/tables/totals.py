"""Finds the rows of a sheet that only add up the others, and so are no jobs."""

import re
from collections.abc import Sequence
from decimal import Decimal

from agypool.tables.structure import Table, TableRow

_LABEL = re.compile(
    r"\s*(?:(?:grand|sub|sous)[ -]?)?"
    r"(?:tota(?:l[es]?|ux|al)|sum(?:me|a|ma)?|som(?:me|a|ma)?|gesamt\w*|zwischensumme|celkem|razem|итого|всего|合計|合计|小計|합계)"
    r"(?: g[eé]n[eé]rale?| geral)?\s*:?\s*",
    re.IGNORECASE,
)
_LONGEST_LABEL = 30
_AMOUNT = re.compile(r"\D{0,5}?([0-9][0-9.,'\s]{0,30})\D{0,5}")


def without_totals(table: Table) -> Table:
    """Leave out each row that is labelled as a total, if a cell of it is the sum of the rows above."""
    kept: list[TableRow] = []
    totals: list[int] = []
    group = 0
    for row in table.rows:
        if kept and _is_labelled(row):
            # Only the last row is tried against the whole table, or many rows named "Total" would take quadratic time.
            is_total = _adds_up(row, kept[group:], 1 if totals else 2) or (
                row is table.rows[-1] and _adds_up(row, kept, 2)
            )
            group = len(kept)
            if is_total:
                totals.append(row.line)
                continue
        kept.append(row)
    table = table._replace(rows=kept).noting(totals, "totals")
    if len(kept) > 1 and _is_labelled(kept[-1]):
        note = (
            f"Line {kept[-1].line} is named like a total, but is no sum of the rows above. Remove it if it is no job."
        )
        return table._replace(notes=(*table.notes, note))
    return table


def _is_labelled(row: TableRow) -> bool:
    first = next(filter(None, row.values.values()), "")
    return len(first) <= _LONGEST_LABEL and bool(_LABEL.fullmatch(first))


def _adds_up(row: TableRow, above: Sequence[TableRow], fewest: int) -> bool:
    for column, cell in row.values.items():
        for point in ".,":
            if total := _amount(cell, point):
                amounts = [amount for each in above if (amount := _amount(each.values[column], point))]
                # Each shown amount may have been rounded in its last place.
                rounding = Decimal(len(amounts)).scaleb(min(int(total.as_tuple().exponent), 0)) / 2
                if len(amounts) >= fewest and abs(sum(amounts) - total) <= (rounding if point in cell else 0):
                    return True
    return False


def _amount(cell: str, point: str) -> Decimal | None:
    if not (match := _AMOUNT.fullmatch(cell)) or match[1].count(point) > 1:
        return None
    amount = Decimal(re.sub(f"[^0-9{point}]", "", match[1]).replace(",", "."))
    return -amount if re.search("[-−(]", cell) else amount
