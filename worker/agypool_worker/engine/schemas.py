"""The answer's schema as an engine gets it. The pool validates the answer against the caller's own."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

lazy import re2

from agypool.model.limited_process import Limits, OverLimit, call_limited

_LIMITS = Limits(seconds=2)
_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_VALUES = ("const", "enum", "default", "examples")
# Under these keywords, a looser part could make the whole stricter.
_NOT_MONOTONE = ("not", "if", "then", "else", "maxContains", "unevaluatedProperties", "unevaluatedItems")


def for_engine(schema: dict[str, Any]) -> str:
    """Give the schema as JSON. A rule that Go cannot compile, or reads more narrowly, becomes a description."""
    text = json.dumps(schema)
    if '"pattern' in text:
        return _loosened(text)
    return _keeping(text, lambda _: True) if '"multipleOf"' in text else text


@lru_cache(maxsize=32)
def _loosened(text: str) -> str:
    try:
        return call_limited(_LIMITS, _keeping, text, _works_in_go)
    except OverLimit:  # The engine would be as slow to compile them.
        return _keeping(text, lambda _: False)


def _keeping(text: str, works: Callable[[str], bool]) -> str:
    removed: list[str] = []
    loose = _loosen(json.loads(text), works, removed)
    return json.dumps(loose) if removed else text


def _loosen(node: Any, works: Callable[[str], bool], removed: list[str]) -> Any:
    """Copy a schema so that it accepts all that it did, and add the rules that were left out to `removed`."""
    if isinstance(node, list):
        return [_loosen(inner, works, removed) for inner in node]
    if not isinstance(node, dict):
        return node
    copy: dict[str, Any] = {}
    for key, value in node.items():
        if key in _MAPS_OF_SCHEMAS and isinstance(value, dict):
            copy[key] = {name: _loosen(inner, works, removed) for name, inner in value.items()}
        else:
            copy[key] = value if key in _VALUES else _loosen(value, works, removed)
    if isinstance(pattern := copy.get("pattern"), str) and not works(pattern):
        removed.append(copy.pop("pattern"))
        copy["description"] = f"{copy.get('description', '')}\nMust match the regular expression {pattern}".lstrip()
    if isinstance(step := copy.get("multipleOf"), float):  # In binary floats, 19.99 is no multiple of 0.01.
        removed.append(copy.pop("multipleOf"))
        copy["description"] = f"{copy.get('description', '')}\nMust be a multiple of {step}".lstrip()
    if unusable := [key for key in copy.get("patternProperties", ()) if not works(key)]:
        removed += unusable
        copy = {key: value for key, value in copy.items() if key not in ("patternProperties", "additionalProperties")}
    if isinstance(reference := copy.get("$ref"), str):
        copy["$ref"] = reference.replace("/oneOf/", "/anyOf/")
    if "oneOf" in copy:
        copy.setdefault("anyOf", copy.pop("oneOf"))
    return {key: value for key, value in copy.items() if key not in _NOT_MONOTONE}


def _works_in_go(pattern: str) -> bool:
    """Tell whether Go reads a pattern as Python does. Go has RE2's syntax, whose word and space classes are ASCII."""
    if re.search(r"\\[wbs]", pattern):
        return False
    options = re2.Options()
    options.log_errors = False
    try:
        re2.compile(pattern, options)
    except re2.error:
        return False
    return True
