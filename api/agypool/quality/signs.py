"""Tells whether a number's sign fits a printed figure, which may leave the sign to its column or its document."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property

from agypool.quality.document import Document
from agypool.quality.printed_numbers import Figure
from agypool.quality.values import Value
from agypool.quality.vocabulary import ASKS_FOR_PAYMENT, CREDIT_NOTE, UNSIGNED_FIELDS

_TITLE_ROWS = 25
_ASKS_FOR_MINUS = re.compile(r"\b(?:negativ|minus\b)", re.IGNORECASE)


class Signs:
    def __init__(self, document: Document, hints: Mapping[str, str]) -> None:
        self._document = document
        self._negated = {field for field, hint in hints.items() if _ASKS_FOR_MINUS.search(hint)}

    def fit(self, value: Value, number: Decimal, figure: Figure, is_strict: bool) -> bool:
        if not number or (1 if number > 0 else -1) in figure.signs:
            return True
        if is_strict:
            return False
        if not UNSIGNED_FIELDS.isdisjoint(value.name):
            return True
        if number < 0:
            return bool(value.item) or value.field in self._negated or self._is_credit_note
        # `CR` is a minus on a bill, and a plus on a bank statement.
        return figure.is_credit and (bool(value.item) or ("balance" in value.name and not self._is_bill))

    @cached_property
    def _is_credit_note(self) -> bool:
        cells = (cell for row in self._document.layout.rows[:_TITLE_ROWS] for cell in row)
        return any(CREDIT_NOTE.match(self._document.plain, start, end) for start, end, _ in cells)

    @cached_property
    def _is_bill(self) -> bool:
        return bool(ASKS_FOR_PAYMENT.search(self._document.plain))
