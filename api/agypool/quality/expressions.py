"""Evaluates `--check` expressions with simpleeval. Numbers are decimal, and a null never passes unnoticed."""

import ast
import json
import keyword
import operator
import unicodedata
from collections.abc import Callable, Mapping, Sized
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from simpleeval import EvalWithCompoundTypes, IterableTooLong

MAX_STEPS = 20_000_000


class _Undecidable(Exception):
    """The values do not let the rule be decided."""


def _not_null(value: Any) -> Any:
    if value is None:
        raise _Undecidable("a value is null")
    return value


def _number(value: Any) -> Decimal:
    """Convert to Decimal, so that 0.1 + 0.2 == 0.3 as on paper, and no number can grow without bound."""
    if not isinstance(_not_null(value), int | Decimal):
        raise _Undecidable(f"{show(value)} is not a number")
    return Decimal(value)


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_number, values))


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_not_null, values))


def _on_items(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda first, *more: function([_not_null(item) for item in ((first, *more) if more else _not_null(first))])


def _round(value: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return value.quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)


OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: _arithmetic(operator.add),
    ast.Sub: _arithmetic(operator.sub),
    ast.Mult: _arithmetic(operator.mul),
    ast.Div: _arithmetic(operator.truediv),
    ast.FloorDiv: _arithmetic(operator.floordiv),
    ast.Mod: _arithmetic(operator.mod),
    ast.Pow: _arithmetic(operator.pow),
    ast.USub: _arithmetic(operator.neg),
    ast.UAdd: _arithmetic(operator.pos),
    ast.Eq: _on_values(operator.eq),
    ast.NotEq: _on_values(operator.ne),
    ast.Lt: _on_values(operator.lt),
    ast.LtE: _on_values(operator.le),
    ast.Gt: _on_values(operator.gt),
    ast.GtE: _on_values(operator.ge),
    ast.In: _on_values(lambda item, items: item in items),
    ast.NotIn: _on_values(lambda item, items: item not in items),
    ast.Not: _on_values(operator.not_),
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": _arithmetic(abs),
    "round": _arithmetic(_round),
    "min": _on_items(min),
    "max": _on_items(max),
    "sum": _on_items(lambda items: sum(map(_number, items))),
    "len": _on_values(len),
    "all": _on_items(all),
    "any": _on_items(any),
}
CONSTANTS = {"null": None, "true": True, "false": False}


def verdict(tree: ast.expr, values: Mapping[str, Any]) -> str | None:
    """Say how the expression fails on these values, or return None if it holds."""
    try:
        return None if _not_null(_Evaluator(CONSTANTS | _with_decimals(dict(values))).eval("", tree)) else "failed"
    except ArithmeticError:
        return "could not be decided: it divides by zero, or a number is too large"
    except IterableTooLong:
        return "could not be decided: it takes too many steps"
    except Exception as error:  # Whatever the model answered, the other rows go on.
        return f"could not be decided: {error}"


class _Evaluator(EvalWithCompoundTypes):  # type: ignore[misc]
    def __init__(self, names: dict[str, Any]) -> None:
        super().__init__(dict(OPERATORS), dict(FUNCTIONS), names)
        self.steps = 0

    def _check_disallowed_items(self, item: Any) -> None:
        # simpleeval calls this on every value, to look for modules. JSON holds none, so count steps here instead.
        self.steps += 20 + (len(item) if isinstance(item, Sized) else 0)
        if self.steps > MAX_STEPS:
            raise IterableTooLong

    def _eval_constant(self, node: ast.Constant) -> Any:
        return _with_decimals(node.value)

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        # This avoids getattr, since a field may be called `items` or `values`.
        return _lookup(self._eval(node.value), node.attr)

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        return _lookup(self._eval(node.value), self._eval(node.slice))

    def _eval_slice(self, node: ast.Slice) -> slice:
        return slice(*(end and _index(self._eval(end)) for end in (node.lower, node.upper, node.step)))


def _lookup(container: Any, key: Any) -> Any:
    try:
        if isinstance(container, dict) and key not in container:
            return {identifier(name): value for name, value in container.items()}[key]
        return _not_null(container)[_index(key)]
    except LookupError, TypeError:
        raise _Undecidable(f"{show(container)} has no {show(key)}") from None


def _index(key: Any) -> Any:
    return int(key) if isinstance(key, Decimal) and key.adjusted() < 18 else key


def identifier(field: str) -> str:
    """Return a field's name in an expression: `due_date` for `due-date`, and `from_` for `from`."""
    name = unicodedata.normalize("NFKC", field).replace("-", "_").replace(" ", "_")
    return f"{name}_" if keyword.iskeyword(name) else name


def _with_decimals(value: Any) -> Any:
    if isinstance(value, list):
        return [_with_decimals(item) for item in value]
    if isinstance(value, dict):
        return {key: _with_decimals(item) for key, item in value.items()}
    return Decimal(repr(value)) if isinstance(value, float) else value


def show(value: Any) -> str:
    """Format a value for a message, in at most 120 characters."""
    text = json.dumps(value, ensure_ascii=False, default=lambda v: float(v) if isinstance(v, Decimal) else str(v))
    return text if len(text) <= 120 else f"{text[:117]}..."
