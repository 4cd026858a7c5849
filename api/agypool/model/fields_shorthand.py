"""Turns the `--fields` shorthand, such as `vendor, date date, total float: amount due`, into a JSON Schema."""

import re
import unicodedata
from typing import Any

from agypool.model.errors import InvalidInput, did_you_mean

MAX_CHARACTERS = 50_000
MAX_DEPTH = 5

_TYPES = {
    **dict.fromkeys(("str", "string", "text"), "string"),
    **dict.fromkeys(("int", "integer"), "integer"),
    **dict.fromkeys(("float", "number"), "number"),
    **dict.fromkeys(("bool", "boolean"), "boolean"),
    "date": "date",
}
# `total number` can only be a type. `invoice number` and `tax number` are more likely names.
_AMOUNT = re.compile(r"(.*_)?(amount|cost|count|gross|net|price|qty|quantity|rate|score|subtotal|sum|total)", re.I)

_SEPARATORS = re.compile(r"[\s,]*")
_BLANKS = re.compile(r"[^\S\r\n]*")
_WORDS = re.compile(r"[^,:\[\]\r\n]*")
_BARE_HINT = re.compile(r"(?:\([^()\r\n]*\)|\[[^\[\]\r\n]*\]|[^,\[\]\r\n])*")
_QUOTES = "\"“”„«»'‘’‚"
_QUOTED_HINT = re.compile(
    r"""
      "((?:\\"|[^"])*)"
    | [“”„]([^“”"]*)[“”"]
    | [«»]([^«»]*)[«»]
    | ['‘’‚](.*?)['‘’](?!\w)  # a quote before a letter is an apostrophe
    """,
    re.VERBOSE | re.DOTALL,
)


def parse_fields(spec: str) -> dict[str, Any]:
    """Return the schema of one answer. Every field may be null, so that the model need not invent a value."""
    if len(spec) > MAX_CHARACTERS:
        raise _refuse(f"it has {len(spec):,} characters, and the limit is {MAX_CHARACTERS:,}. Ask for fewer fields.")
    return _Parser(spec).fields(())


class _Parser:
    def __init__(self, spec: str) -> None:
        self.spec = spec
        self.at = 0

    def fields(self, lists: tuple[str, ...]) -> dict[str, Any]:
        """Parse fields as an object, up to the `]` of the innermost of the open `lists`, or the end of the text."""
        properties: dict[str, Any] = {}
        seen: set[str] = set()
        self._take(_SEPARATORS)
        while self._peek() not in ("", "]"):
            name, schema = self._field(lists)
            if name.casefold() in seen:
                raise _refuse(f"{name!r} is named twice. Rename or remove one.")
            seen.add(name.casefold())
            properties[name] = schema
            self._take(_SEPARATORS)
        if lists and not self._skip("]"):
            raise _refuse(f"the '[' after {lists[-1]!r} is never closed. Add a ']'.")
        if not lists and self._peek():
            raise _refuse(f"the ']' at character {self.at + 1} closes nothing. Remove it, or put the hint in quotes.")
        if not lists and not properties:
            raise _refuse("no field is named. Give at least one, as in 'vendor, total float'.")
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    def _field(self, lists: tuple[str, ...]) -> tuple[str, dict[str, Any]]:
        words = self._take(_WORDS).split()
        if not words:
            raise _refuse(f"the {self._peek()!r} at character {self.at + 1} follows no name. Put a name before it.")
        name, kind = _name(words[0]), words[1:]
        if self._skip("["):
            if kind:
                raise _refuse(f"{' '.join(words)!r} is not a name. Write {'_'.join(words)}[...], or {name}[] TYPE.")
            schema = {"type": "array", "items": self._items((*lists, name))}
            hint = self._hint(name)
        else:
            hint = self._hint(name)
            if not kind and hint.lower() in _TYPES and not _ambiguous(name, hint):
                kind = [hint]  # `total: float`, as in Python
            if len(kind) == 1 and _ambiguous(name, kind[0]):
                raise _refuse(
                    f"'{name} {kind[0]}' can be read in two ways. Write '{name}_{kind[0]}' for a field of that name, "
                    f"or '{name} float' for a numeric field called {name!r}."
                )
            schema = _scalar(name, kind)
        if self._peek() == "[":
            raise _refuse(f"the '[' at character {self.at + 1} is out of place. Remove it, or put the hint in quotes.")
        return name, _nullable(schema) | ({"description": hint} if hint else {})

    def _items(self, lists: tuple[str, ...]) -> dict[str, Any]:
        name = lists[-1]
        if len(lists) > MAX_DEPTH:
            raise _refuse(f"the list {name!r} is nested more than {MAX_DEPTH} deep. Flatten it.")
        item = self.fields(lists)
        kind = self._take(_WORDS).split()
        if not item["properties"]:
            return _scalar(f"{name}[]", kind)
        if kind:
            raise _refuse(
                f"{' '.join(kind)!r} follows the list {name!r}. Put a comma before a field, a colon before a hint."
            )
        only, *others = item["properties"]
        if not others and only in ("str", "string", "int", "integer", "float", "bool", "boolean"):
            raise _refuse(f"'{name}[{only}]' would be a list of fields called {only!r}. Write '{name}[] {only}'.")
        return item

    def _hint(self, name: str) -> str:
        if not self._skip(":"):
            return ""
        self._take(_BLANKS)
        if not self._peek() or self._peek() not in _QUOTES:
            return self._take(_BARE_HINT).strip()
        quoted = _QUOTED_HINT.match(self.spec, self.at)
        if not quoted:
            raise _refuse(f"the quote that opens the hint of {name!r} is never closed. Close it.")
        self.at = quoted.end()
        if (rest := self._take(_BARE_HINT)).strip():
            return quoted[0] + rest.rstrip()  # The hint only starts with a quotation: "Total" line
        return quoted[quoted.lastindex or 0].replace('\\"', '"').strip()

    def _peek(self) -> str:
        return self.spec[self.at : self.at + 1]

    def _skip(self, mark: str) -> bool:
        if found := self._peek() == mark:
            self.at += 1
        return found

    def _take(self, pattern: re.Pattern[str]) -> str:
        start = self.at
        if match := pattern.match(self.spec, start):
            self.at = match.end()
        return self.spec[start : self.at]


def _nullable(schema: dict[str, Any]) -> dict[str, Any]:
    choices = {"enum": [*schema["enum"], None]} if "enum" in schema else {}
    return schema | {"type": [schema["type"], "null"]} | choices


def _name(word: str) -> str:
    name = unicodedata.normalize("NFC", word)
    if name.startswith("_"):
        raise _refuse(f"{name!r} starts with '_', which marks agypool's own columns. Choose another name.")
    if not (name[0].isalnum() and f"_{name}".replace("-", "_").isidentifier()):
        raise _refuse(
            f"{name!r} is not a name. Use letters, digits, '_' and '-', put commas between fields, "
            "and put a hint that holds a comma in quotes."
        )
    return name


def _ambiguous(name: str, kind: str) -> bool:
    return kind.lower() == "number" and not _AMOUNT.fullmatch(name)


def _scalar(name: str, kind: list[str]) -> dict[str, Any]:
    word = " ".join(kind) or "str"
    if "|" in word:
        return _choice(name, word)
    if word.lower() not in _TYPES:
        raise _refuse(
            f"{word!r} after {name!r} is not a type.{did_you_mean(word, _TYPES, 0.7)} The types are str, int, float, "
            "bool, date and a choice such as paid|open. A name has no spaces "
            f"({name.removesuffix('[]')}_{kind[0]}), a hint follows a colon, and one that holds a comma goes in quotes."
        )
    found = _TYPES[word.lower()]
    return {"type": "string", "format": "date"} if found == "date" else {"type": found}


def _choice(name: str, text: str) -> dict[str, Any]:
    inner = text[1:-1] if text.startswith("(") and text.endswith(")") else text
    values = [value.strip().strip(_QUOTES) for value in inner.split("|")]
    if not all(values) or len(set(values)) < len(values):
        raise _refuse(f"the choice {text!r} of {name!r} has an empty or a repeated value. Write it like paid|open.")
    if len(values) == 2 and values[0].lower() in _TYPES and values[1] in ("None", "null"):
        return _scalar(name, values[:1])  # `float | None`, as in Python
    return {"type": "string", "enum": values}


def _refuse(problem: str) -> InvalidInput:
    return InvalidInput(f"In `fields`, {problem}")
