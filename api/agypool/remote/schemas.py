"""Refuses a schema that could hang the worker that validates an answer against it.

Python's regular expressions backtrack while they hold the interpreter, so one bad pattern would stop every slot.
"""

import json
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from agypool.model.errors import InvalidInput

_TEXT = 100_000
"""Characters in the longest text that a model is likely to give."""
_MOST_STEPS = 1000 * _TEXT
_MOST_PARTS = 200_000
_UNROLLED = 4
"""Times that a reference is followed within itself."""
_NOT_ASCII, _END = 128, 129
_ANY = frozenset(range(_END))
_CLASSES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}
_REPEATS = ("MAX_REPEAT", "MIN_REPEAT")

_Symbols = frozenset[int]


def check_schema(schema: dict[str, Any]) -> None:
    _check(json.dumps(schema))


def without_slow_patterns(node: Any) -> Any:
    if isinstance(node, list):
        return [without_slow_patterns(inner) for inner in node]
    if not isinstance(node, dict):
        return node
    slow = isinstance(pattern := node.get("pattern"), str) and steps(pattern) > _MOST_STEPS / 100
    return {key: without_slow_patterns(inner) for key, inner in node.items() if not (slow and key == "pattern")}


@lru_cache(maxsize=32)
def _check(text: str) -> None:
    total = 0
    for pattern in _patterns(json.loads(text)):
        if (total := total + steps(pattern)) > _MOST_STEPS:
            raise InvalidInput(
                f"The schema's pattern {pattern[:100]!r} could take a worker too long. Start it with ^, bound its "
                "repeats (such as {1,64}), and use no look-around, back-reference or flag; or use `format`.",
                "INVALID_SCHEMA",
            )


def _patterns(schema: dict[str, Any]) -> Iterator[str]:
    """Each pattern as often as references lead to it."""
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    resolver = Registry[Any]().resolver_with_root(DRAFT202012.create_resource(schema))
    stack: list[tuple[Any, tuple[str, ...]]] = [(schema, ())]
    parts = 0
    while stack and parts <= _MOST_PARTS:
        node, followed = stack.pop()
        inner = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
        parts += len(inner)
        stack += [(it, followed) for it in inner if isinstance(it, dict | list)]
        if not isinstance(node, dict):
            continue
        if isinstance(node.get("pattern"), str):
            yield node["pattern"]
        if isinstance(node.get("patternProperties"), dict):
            yield from node["patternProperties"]
        for reference in (node.get(name) for name in ("$ref", "$dynamicRef", "$recursiveRef")):
            if isinstance(reference, str) and followed.count(reference) < _UNROLLED:
                try:
                    stack.append((resolver.lookup(reference).contents, (*followed, reference)))
                except (Unresolvable, ValueError):
                    raise InvalidInput(f"The schema has no {reference[:100]!r}.", "INVALID_SCHEMA") from None
    if stack:
        raise InvalidInput("The schema's references multiply too far to be validated. Simplify it.", "INVALID_SCHEMA")


@lru_cache(maxsize=256)
def steps(pattern: str) -> int:
    """A bound on the steps of one search: the starts, times the ways to read a text, times the length of a reading."""
    try:
        parsed = _parser.parse(pattern)
        if parsed.state.flags != re.UNICODE:
            raise ValueError("flags")
        if len(parsed) and str(parsed[-1][0]) in _REPEATS:
            # Once a closing repeat has its least count, the search has succeeded.
            kind, (least, _, body) = parsed[-1]
            parsed[-1] = (kind, (least, max(least, 1), body))
        ways, _ = _read(parsed, frozenset([_END]))
    except (re.error, ValueError, OverflowError, RecursionError):
        return _MOST_STEPS + 1
    anchored = len(parsed) and str(parsed[0][1]) in ("AT_BEGINNING", "AT_BEGINNING_STRING")
    length: int = min(max(parsed.getwidth()[1], 1), _TEXT)
    return (1 if anchored else _TEXT) * ways * length


def _read(items: Sequence[Any], after: _Symbols) -> tuple[int, _Symbols]:
    """The ways to read one text as these items, and what it can begin with. `after` can come next.

    A choice multiplies the ways only if the next character does not decide it.
    """
    ways = 1
    for kind, value in reversed(list(items)):
        own = 1
        if str(kind) in _REPEATS:
            own, after = _read_repeat(*value, after=after)
        elif str(kind) == "BRANCH":
            counts, starts = zip(*(_read(branch, after) for branch in value[1]), strict=True)
            after = frozenset().union(*starts)
            own = max(counts) if len(after) == sum(map(len, starts)) else sum(counts)
        elif str(kind) == "SUBPATTERN" and not (value[1] or value[2]):
            own, after = _read(value[3], after)
        elif str(kind) != "AT":
            after = _symbols(str(kind), value)
        ways = min(ways * own, _MOST_STEPS + 1)
    return ways, after


def _read_repeat(least: int, most: int, body: Any, *, after: _Symbols) -> tuple[int, _Symbols]:
    if most > 1 and not body.getwidth()[0]:
        raise ValueError("a repeat of nothing")
    first = _first(body, after)
    each, _ = _read(body, after | first if most > 1 else after)
    counts = min(most - least, _TEXT) + 1 if first & after else 1
    return each ** min(most, 64) * counts, first if least else first | after


def _first(items: Sequence[Any], after: _Symbols) -> _Symbols:
    """What a text can begin with. Apart from `_read`, which would go through nested repeats twice at each level."""
    for kind, value in reversed(list(items)):
        if str(kind) in _REPEATS:
            after = _first(value[2], after) | (frozenset() if value[0] else after)
        elif str(kind) == "BRANCH":
            after = frozenset().union(*(_first(branch, after) for branch in value[1]))
        elif str(kind) == "SUBPATTERN":
            after = _first(value[3], after)
        elif str(kind) != "AT":
            after = _symbols(str(kind), value)
    return after


def _symbols(kind: str, value: Any) -> _Symbols:
    """What one position can match. All that is not ASCII counts as one symbol, which can only overstate an overlap."""
    match kind:
        case "LITERAL":
            return frozenset([min(value, _NOT_ASCII)])
        case "RANGE":
            return frozenset(range(min(value[0], _NOT_ASCII), min(value[1], _NOT_ASCII) + 1))
        case "ANY":
            return _ANY
        case "NOT_LITERAL":
            return _others(_symbols("LITERAL", value))
        case "CATEGORY":
            expression = _CLASSES[str(value).rpartition("_")[2]]
            own = frozenset(code for code in range(_NOT_ASCII) if re.match(expression, chr(code)))
            return _others(own) if "_NOT_" in str(value) else own | {_NOT_ASCII}
        case "IN":
            members = frozenset[int]().union(*(_symbols(str(it), part) for it, part in value if str(it) != "NEGATE"))
            return _others(members) if str(value[0][0]) == "NEGATE" else members
    raise ValueError(kind)


def _others(symbols: _Symbols) -> _Symbols:
    return _ANY - symbols | {_NOT_ASCII}
