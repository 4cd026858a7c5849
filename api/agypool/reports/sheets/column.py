"""Compares the cells of a sheet's column with values, and reads the cells that were edited. Pure."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from enum import IntEnum
from typing import Any

from agypool.model.column_type import ColumnType, as_text
from agypool.model.errors import InvalidInput
from agypool.reports.sheets import alterations
from agypool.reports.sheets.alterations import tidy, unguarded
from agypool.reports.typed_values import BOOLEANS, NUMBERS, Notation, moments, numbers, typed
from agypool.tables.structure import Medium

_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_NO_DATE = "0000-00-00"
_KINDS: dict[type, ColumnType] = {bool: "boolean", int: "number", float: "number", list: [None], dict: {}}


class Likeness(IntEnum):
    SAME = 0
    ALTERED = 1
    """The cell differs in a way that is a spreadsheet's own doing."""
    UNSURE = 2
    """A spreadsheet or a person could have made the difference."""
    DIFFERENT = 3


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


@dataclass
class Column:
    name: str
    """The sheet's own name for it."""
    kind: ColumnType
    medium: Medium
    choices: Sequence[str] = ()
    notation: Notation = field(default_factory=Notation)
    fixed_places: int | None = None
    """Most of its numbers have so many decimals and none has more, as when a format rounds them."""
    may_regroup: bool = False
    """It has 12.5 as text and nothing like 1.234, as after a spreadsheet that reads such a point as a thousand's."""

    def learn_numbers(self, cells: Iterable[Any]) -> set[str]:
        """Note how the column shows its numbers, and give the decimal marks that are beyond doubt."""
        marks, places, longest, count = set[str](), Counter[int](), 0, 0
        has_thousandths = False
        for cell in cells if self.kind in NUMBERS and self.medium != "data" else ():
            if isinstance(cell, str) and (found := numbers(cell.removesuffix("%"))):
                own = {alterations.places(it) + 2 * cell.endswith("%") for it in found.values()}
                places.update(own)
                longest, count = max(longest, min(own)), count + 1
                has_thousandths = has_thousandths or (len(set(found.values())) > 1 and "." in cell)
                marks |= found.keys() if len(found) == 1 else set()
        # A few cells may have been typed since.
        self.fixed_places = longest if places[longest] >= max(2, count * 2 / 3) else None
        self.may_regroup = "." in marks and not has_thousandths
        return marks

    def compare(self, cell: Any, value: Any) -> Likeness:
        """Tell whether a cell still shows the value."""
        if (cell == value and type(cell) is type(value)) or (isinstance(cell, str) and cell == as_text(value)):
            return Likeness.SAME
        if is_blank(cell) or is_blank(value):
            is_empty = all(is_blank(each) or each in ([], "[]") for each in (cell, value))
            return Likeness.SAME if is_empty else Likeness.DIFFERENT
        text = tidy(as_text(cell))
        if tidy(as_text(value)) in (text, tidy(text.removeprefix("'"))):
            return Likeness.SAME
        if isinstance(value, bool):
            return Likeness.SAME if BOOLEANS.get(text.casefold()) is value else Likeness.DIFFERENT
        if isinstance(value, list | dict):
            return self._compare_nested(text, value)
        if isinstance(value, int | float) or (self.kind in NUMBERS and "." in numbers(value)):
            return self._compare_numbers(
                cell, text, Decimal(str(value)) if value != str(value) else numbers(value)["."]
            )
        if _ISO.match(value) and (found := self._compare_dates(text, value)) is not None:
            return found
        if self.medium == "data":
            return Likeness.DIFFERENT
        # Whoever puts an apostrophe before digits says that they are meant as they are. A workbook stores them as text.
        is_meant = text.startswith("'") or (self.medium == "workbook" and isinstance(cell, str) and text.isdigit())
        is_converted = not is_meant and alterations.is_converted(text, tidy(value))
        is_altered = is_converted or alterations.is_recoded(unguarded(text), tidy(value))
        return Likeness.ALTERED if is_altered else Likeness.DIFFERENT

    def parse(self, cell: Any, value: Any) -> Any:
        """Give a cell in the column's type, or where the schema has none, in that of the row's `value`."""
        kind = self.kind or _KINDS.get(type(value))
        if self.medium == "data" and not isinstance(cell, str):
            return typed(self.kind, cell, self.notation, self.choices)
        text = as_text(cell) if self.medium == "data" else unguarded(tidy(as_text(cell)))
        if kind in (None, "string") and _ISO.fullmatch(as_text(value)) and moments(text):
            kind = "date"
        is_stored_number = kind in NUMBERS and not isinstance(cell, str)
        return typed(kind, cell if is_stored_number else text, self.notation, self.choices)

    def read_edit(self, cell: Any, value: Any) -> Any:
        """Give what an edited cell says, where the row had `value`. Refuse what may not be meant as it stands."""
        text, before = tidy(as_text(cell)), as_text(value)
        if self.medium != "data":
            if alterations.ERROR_VALUE.fullmatch(text):
                raise InvalidInput(f"{text} is a spreadsheet's error. Type the value.")
            if alterations.is_garbled(text, before):
                raise InvalidInput(f"{text[:80]!r} has lost letters to a wrong encoding. Retype it, and save as .xlsx.")
            if self.kind in (None, "string", "integer") and not (self.medium == "workbook" and isinstance(cell, str)):
                _check_digits(text, before, is_number=not isinstance(cell, str))
        found = self.parse(cell, value)
        if self.compare(cell, value) is Likeness.UNSURE:
            clear = found if isinstance(found, str) else f"{found:.{max(len(before.partition('.')[2]), 4)}f}"
            raise InvalidInput(
                f"{text!r} could be an edit, or a spreadsheet's way to show {before}. "
                f"Edit an .xlsx export, or write {clear}."
            )
        return found

    def _compare_numbers(self, cell: Any, text: str, number: Decimal) -> Likeness:
        if not isinstance(cell, str):
            if type(cell) not in (int, float):
                return Likeness.DIFFERENT
            if (stored := Decimal(str(cell))) == number:
                return Likeness.SAME
            if self.medium == "workbook" and alterations.has_lost_digits(stored, number, is_scientific=False):
                return Likeness.SAME if isinstance(cell, float) else Likeness.ALTERED
            is_regrouped = self.may_regroup and alterations.is_regrouped(stored, number)
            return Likeness.ALTERED if is_regrouped else Likeness.DIFFERENT
        possible, by_mark = alterations.readings(unguarded(text)), numbers(text)
        meant = [by_mark[self.notation.decimal_mark]] if self.notation.decimal_mark in by_mark else possible
        if number in meant:
            return Likeness.SAME
        if self.medium == "data":
            return Likeness.DIFFERENT
        if any(alterations.has_lost_digits(each, number, "e" in text.lower() and "EUR" not in text) for each in meant):
            return Likeness.ALTERED
        if rounded := [each for each in meant if alterations.is_rounded(each, number)]:
            return Likeness.ALTERED if self.fixed_places in [*map(alterations.places, rounded)] else Likeness.UNSURE
        if number in possible or (self.may_regroup and any(alterations.is_regrouped(it, number) for it in meant)):
            return Likeness.UNSURE
        is_date = not possible and alterations.is_taken_for_a_date(text, str(number))
        return Likeness.ALTERED if is_date else Likeness.DIFFERENT

    def _compare_dates(self, text: str, value: str) -> Likeness | None:
        try:
            own = datetime.fromisoformat(value)
        except ValueError:
            return None
        if own.tzinfo:
            with suppress(ValueError):
                return Likeness.SAME if datetime.fromisoformat(text) == own else Likeness.DIFFERENT
        possible = moments(text)
        meant = [each for each in possible if each.is_day_first == self.notation.is_day_first] or possible
        for each in meant:
            if _is_same_day(each.day, own.date(), text):
                if each.clock not in (None, own.time().replace(microsecond=0), time(own.hour, own.minute)):
                    return Likeness.DIFFERENT
                is_whole = (each.clock or time()) == own.time() and not own.tzinfo
                return Likeness.UNSURE if len(meant) > 1 else Likeness.SAME if is_whole else Likeness.ALTERED
        if possible or self.medium == "data":
            return Likeness.DIFFERENT
        is_altered = alterations.is_serial_of(text, own.date()) or alterations.is_taken_for_a_date(text, value[:10])
        is_altered = is_altered or (own.year < 1900 and text == "00:00:00")  # A workbook has no earlier days.
        return Likeness.ALTERED if is_altered else Likeness.DIFFERENT

    def _compare_nested(self, text: str, value: Any) -> Likeness:
        with suppress(ValueError, RecursionError):
            return self._compare_json(json.loads(text), value)
        return Likeness.DIFFERENT

    def _compare_json(self, shown: Any, value: Any) -> Likeness:
        if isinstance(shown, dict) and isinstance(value, dict):
            pairs = [(shown.get(name), value.get(name)) for name in shown.keys() | value.keys()]
        elif isinstance(shown, list) and isinstance(value, list) and len(shown) == len(value):
            pairs = list(zip(shown, value, strict=True))
        elif isinstance(shown, str) and isinstance(value, str) and alterations.is_recoded(shown, value):
            return Likeness.ALTERED
        else:
            # Parquet gives the values in a list the types of their columns.
            is_same = Column(self.name, "decimal", "data").compare(shown, value) is Likeness.SAME
            is_same = (
                shown == value if isinstance(shown, list | dict | bool) or isinstance(value, list | dict) else is_same
            )
            return Likeness.SAME if is_same else Likeness.DIFFERENT
        return max((self._compare_json(*pair) for pair in pairs), default=Likeness.SAME)


def day_order(cells: Iterable[tuple[Any, Any]]) -> bool | None:
    """Tell whether a sheet's dates have the day first, from its cells and the values that they stood for."""
    proven, kept, edited, has_iso = set[bool | None](), set[bool | None](), set[bool | None](), False
    for cell, value in cells:
        if isinstance(cell, str) and _ISO.match(value := value if isinstance(value, str) else _NO_DATE):
            has_iso = has_iso or cell == value
            found = [each for each in moments(cell) if each.is_day_first is not None] if cell != value else []
            same = {each.is_day_first for each in found if each.day.isoformat()[2:] == value[2:10]}
            if len(found) == 1:
                (proven if same else edited).add(found[0].is_day_first)
            else:
                kept |= same
    # Beside dates that are as we wrote them, one such as 03/04/2026 was typed, perhaps to swap its day and month.
    orders = proven or (edited if has_iso else kept | edited)
    return orders.pop() if len(orders) == 1 else None


def _is_same_day(shown: date, own: date, text: str) -> bool:
    has_century = bool(re.search("[0-9]{4}", text))
    return shown == own or (not has_century and shown.isoformat()[2:] == own.isoformat()[2:])


def _check_digits(text: str, before: str, is_number: bool) -> None:
    """Refuse an edited id that the spreadsheet may have turned into a number."""
    if re.fullmatch(r"[0-9][.,][0-9]+[eE]\+[0-9]+", text) or (is_number and len(text) > 15 and text.isdigit()):
        lost = "has lost digits"
    elif re.fullmatch("0[0-9]+", before) and re.fullmatch("[1-9][0-9]*", text) and len(text) < len(before):
        lost = f"may have lost leading zeros, such as those of {before}"
    else:
        return
    raise InvalidInput(f"{text} {lost}. Type it with an apostrophe before it, and save the sheet as .xlsx.")
