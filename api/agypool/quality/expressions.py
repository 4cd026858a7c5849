"""What a `--check` expression means: simpleeval, with decimal numbers and no quiet nulls."""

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


class _Unanswerable(Exception):
    """The values do not let the rule be decided."""


def _present(value: Any) -> Any:
    if value is None:
        raise _Unanswerable("a value is null")
    return value


def _number(value: Any) -> Decimal:
    """Arithmetic is decimal, so that 0.1 + 0.2 == 0.3 as on paper, and no number can grow large."""
    if not isinstance(_present(value), int | Decimal):
        raise _Unanswerable(f"{show(value)} is not a number")
    return Decimal(value)


def _arithmetic(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_number, values))


def _on_values(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*map(_present, values))


def _on_items(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda first, *more: function([_present(item) for item in ((first, *more) if more else _present(first))])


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
    """How the expression fails on these values, or None if it holds."""
    try:
        return None if _present(_Evaluator(CONSTANTS | _exact(dict(values))).eval("", tree)) else "failed"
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
        # Called on every value. Only JSON gets here, so the library's search for modules gives way to a budget.
        self.steps += 20 + (len(item) if isinstance(item, Sized) else 0)
        if self.steps > MAX_STEPS:
            raise IterableTooLong

    def _eval_constant(self, node: ast.Constant) -> Any:
        return _exact(node.value)

    def _eval_attribute(self, node: ast.Attribute) -> Any:
        # Never getattr: a field may be called `items` or `values`.
        return _part(self._eval(node.value), node.attr)

    def _eval_subscript(self, node: ast.Subscript) -> Any:
        return _part(self._eval(node.value), self._eval(node.slice))

    def _eval_slice(self, node: ast.Slice) -> slice:
        return slice(*(end and _index(self._eval(end)) for end in (node.lower, node.upper, node.step)))


def _part(whole: Any, key: Any) -> Any:
    try:
        if isinstance(whole, dict) and key not in whole:
            return {identifier(name): value for name, value in whole.items()}[key]
        return _present(whole)[_index(key)]
    except (LookupError, TypeError):
        raise _Unanswerable(f"{show(whole)} has no {show(key)}") from None


def _index(key: Any) -> Any:
    return int(key) if isinstance(key, Decimal) and key.adjusted() < 18 else key


def identifier(field: str) -> str:
    """How an expression spells a field: `due-date` as `due_date`, `from` as `from_`."""
    name = unicodedata.normalize("NFKC", field).replace("-", "_").replace(" ", "_")
    return f"{name}_" if keyword.iskeyword(name) else name


def _exact(value: Any) -> Any:
    if isinstance(value, list):
        return [_exact(item) for item in value]
    if isinstance(value, dict):
        return {key: _exact(item) for key, item in value.items()}
    return Decimal(repr(value)) if isinstance(value, float) else value


def show(value: Any) -> str:
    text = json.dumps(
        value, ensure_ascii=False, default=lambda odd: float(odd) if isinstance(odd, Decimal) else str(odd)
    )
    return text if len(text) <= 120 else f"{text[:117]}..."
