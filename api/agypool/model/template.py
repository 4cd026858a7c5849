"""Fills a prompt's template from a table's row. Pure."""

import json
import re
from collections.abc import Mapping, Sequence
from decimal import ROUND_HALF_UP, Decimal, InvalidOperation, localcontext
from difflib import get_close_matches
from itertools import islice
from typing import Any, NamedTuple

from agypool.model.errors import InvalidInput
from agypool.model.names import normalize_name

_BRACE = re.compile(r"[{}]")
_CLOSING = re.compile("}")
_NAME = re.compile(r"""[^{}"':,\n]*\w[^{}"':,\n]*""")
_FORMAT = r"(?:[^{}]?[<>^])?[+ -]?0?[0-9]{0,3}[,_]?(?:\.[0-9]{1,3})?[deEfFgGs%]?"
_WITH_FORMAT = re.compile(rf"(.+):(?! [^.,]|$)({_FORMAT})", re.DOTALL)
_REPEAT = re.compile(r"(?:[\])]|\\[a-zA-Z])\Z")
"""After one of these, `{4}` is part of a regular expression."""
_GROUPED = re.compile(r"-?[0-9]{1,3}(,[0-9]{3})+\.[0-9]+")
_LONGEST_NAME = 1000
_LONGEST_GUESS = 80


class Placeholder(NamedTuple):
    column: str
    format: str = ""


class Template:
    """Braces are a placeholder if they hold a column's name, or a plain word. Other text stays as it is."""

    def __init__(self, text: str, columns: Sequence[str]) -> None:
        self._text = text
        self._by_name = {normalize_name(column): column for column in columns if len(column) < _LONGEST_NAME}
        self._most_braces = max((column.count("}") for column in self._by_name), default=0)
        self._parts: list[str | Placeholder] = []
        self._unclosed: list[int] = []
        self._braced: list[str] = []
        self._parse()
        self.columns = list(dict.fromkeys(part.column for part in self._parts if isinstance(part, Placeholder)))
        """Holds the columns that the template names, whether the table has them or not."""

    def check(self) -> None:
        """Refuse text that was probably meant as a placeholder, and would go to the model as it is."""
        for at in self._unclosed:
            word = re.split(r"[^\w-]", self._text[at + 1 : at + _LONGEST_GUESS])[0]
            if normalize_name(word) in self._by_name:
                raise InvalidInput(f"In the template, {{{word} is never closed. Add a }}, or write {{{{ for a brace.")
        punctuated = [name for name in self._by_name if not _NAME.fullmatch(name)]
        for inner in self._braced:
            name, _, rest = inner.partition(":")
            if rest[:1].strip() and normalize_name(name) in self._by_name:
                raise InvalidInput(f"In the template, {{{inner}}} has no known format. Write one like {{{name}:.2f}}.")
            name, _, rest = inner.rpartition(":")
            if name and rest.strip().startswith(tuple("<>^%.,")) and not name.lstrip().startswith(('"', "'")):
                raise InvalidInput(f"In the template, {{{inner}}} names no column, or has no known format.")
            if close := get_close_matches(normalize_name(inner), punctuated, 1, 0.8):
                raise InvalidInput(
                    f"In the template, {{{inner}}} is no column. Did you mean {self._by_name[close[0]]!r}?"
                )
        if not self.columns:
            raise InvalidInput("The --prompt template names no column, so every job would be the same. Write {column}.")

    def fill(self, values: Mapping[str, Any]) -> str:
        return "".join(part if isinstance(part, str) else _shown(part, values) for part in self._parts)

    def _parse(self) -> None:
        """Split the text. `}}` is an escape unless it closes single braces, as at the end of nested JSON."""
        text, at, literal = self._text, 0, list[str]()
        opened: list[tuple[int, bool]] = []  # where each open brace is, and whether it was doubled
        while brace := _BRACE.search(text, at):
            literal.append(text[at : (start := brace.start())])
            is_doubled, at = text.startswith(brace[0] * 2, start), start + 1
            if brace[0] == "}":
                opening, was_doubled = opened.pop() if opened else (0, True)
                closes_single = not was_doubled
                at += is_doubled and not closes_single
                if closes_single and start - opening < _LONGEST_GUESS:
                    self._braced.append(text[opening + 1 : start])
            elif found := self._placeholder(start):
                self._parts += ["".join(literal), found[0]]
                literal, at = [], found[1]
                continue
            else:
                opened.append((start, is_doubled))
                at += is_doubled
            literal.append(brace[0])
        self._parts.append("".join(literal) + text[at:])
        self._unclosed = [start for start, is_doubled in opened if not is_doubled]

    def _placeholder(self, start: int) -> tuple[Placeholder, int] | None:
        """Give the placeholder that this brace opens, and its end."""
        closings = islice(_CLOSING.finditer(self._text, start, start + _LONGEST_NAME), self._most_braces + 1)
        inners = [(self._text[start + 1 : closing.start()], closing.end()) for closing in closings]
        for inner, end in reversed(inners):
            if column := self._by_name.get(normalize_name(inner)):
                return Placeholder(column), end
            if (split := _WITH_FORMAT.fullmatch(inner)) and (column := self._by_name.get(normalize_name(split[1]))):
                return Placeholder(column, split[2]), end
        for inner, end in inners[:1]:
            name = split[1] if (split := _WITH_FORMAT.fullmatch(inner)) and not split[2].isdigit() else inner
            if _NAME.fullmatch(name) and not (name.isdigit() and _REPEAT.search(self._text, max(start - 2, 0), start)):
                return Placeholder(name.strip()), end
        return None


def columns_named(text: str, columns: Sequence[str]) -> list[str]:
    return Template(text, columns).columns


def _shown(placeholder: Placeholder, values: Mapping[str, Any]) -> str:
    column, form = placeholder
    if column not in values:
        raise InvalidInput(f"The template needs {column!r}, which this row lacks.")
    value = values[column]
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    if not (form and text):
        return text
    try:
        if not re.search(r"[deEfFgG%,_]\Z|\A[+0]", form):
            return format(text, form)
        plain = text.replace(",", "") if _GROUPED.fullmatch(text) else text
        if not (number := Decimal(plain)).is_finite() or abs(number.adjusted()) > 400:
            raise ValueError(text)
        with localcontext(rounding=ROUND_HALF_UP):
            return format(int(number) if form.endswith("d") and number == int(number) else number, form)
    except ValueError, InvalidOperation:
        raise InvalidInput(f"The template's {{{column}:{form}}} cannot show {text[:40]!r}.") from None
