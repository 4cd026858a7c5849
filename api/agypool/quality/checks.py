"""Parses and applies `--check` rules on the fields of an answer, such as `abs(net + tax - total) < 0.02`."""

import ast
from collections.abc import Collection, Mapping
from typing import Any

from agypool.model.errors import InvalidInput, did_you_mean
from agypool.quality.expressions import CONSTANTS, FUNCTIONS, OPERATORS, identifier, show, verdict

MAX_CHARACTERS = 2_000
MAX_DEPTH = 100

_SYNTAX = (
    *(ast.BoolOp, ast.BinOp, ast.UnaryOp, ast.Compare, ast.IfExp, ast.And, ast.Or, ast.Load),
    *(ast.Name, ast.Constant, ast.Attribute, ast.Subscript, ast.Slice, ast.List, ast.Tuple, ast.Set),
    *OPERATORS,
)


class Check:
    def __init__(self, expression: str, fields: Collection[str]) -> None:
        self.expression = expression.strip()
        self._fields = {identifier(field): field for field in fields}
        self._used: dict[str, str] = {}
        if len(self.expression) > MAX_CHARACTERS:
            raise self._refuse(f"is over {MAX_CHARACTERS:,} characters. Split it into several checks.")
        try:
            self._tree = ast.parse(self.expression.replace("\n", " "), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise self._refuse(
                f"is not an expression ({getattr(error, 'msg', 'it cannot be parsed')}). "
                "Write it like 'net + tax == total', with == for equality and a point in decimals."
            ) from None
        if isinstance(self._tree, ast.ListComp | ast.GeneratorExp | ast.List | ast.Tuple | ast.Set):
            raise self._refuse("gives a list, not true or false. Put it in all(...), and write decimals with a point.")
        self._validate(self._tree, frozenset(), 0)

    @property
    def fields(self) -> list[str]:
        """Give the fields that it uses."""
        return list(self._used.values())

    def problem(self, data: Mapping[str, Any]) -> str | None:
        """Say why the answer needs review, or return None if it passes the rule."""
        outcome = verdict(self._tree, {name: data.get(field) for name, field in self._used.items()})
        if outcome is None:
            return None
        values = ", ".join(f"{field}={show(data.get(field))}" for field in self._used.values())
        return f"check {self.expression!r} {outcome}" + (f" ({values})" if values else "")

    def _validate(self, node: ast.AST, bound: frozenset[str], depth: int) -> None:
        """Refuse syntax and names that would fail on every row, and note the fields used. `bound` has loop names."""
        if depth > MAX_DEPTH:
            raise self._refuse(f"is nested more than {MAX_DEPTH} deep. Split it into several checks.")
        children: list[ast.AST] = list(ast.iter_child_nodes(node))
        match node:
            case ast.Name(id=name) if name in self._fields and name not in bound:
                self._used[name] = self._fields[name]
            case ast.Name(id=name) if name not in bound and name not in CONSTANTS:
                raise self._refuse(
                    f"uses {name!r}, which is not a field.{did_you_mean(name, self._fields)} "
                    f"The fields are {', '.join(self._fields)}; text goes in quotes."
                )
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
                max_arguments = 2 if name == "round" else 1
                if not arguments or (len(arguments) > max_arguments and name not in ("min", "max", "sum")):
                    raise self._refuse(f"gives {name}() {len(arguments)} values. Check its commas and brackets.")
                children = list(arguments)
            case ast.Call():
                raise self._refuse(
                    f"calls {ast.unparse(node)[:60]}. Use only {', '.join(FUNCTIONS)}, with no named arguments."
                )
            case ast.ListComp() | ast.GeneratorExp():
                children = [node.elt]
                for loop in node.generators:
                    if not isinstance(loop.target, ast.Name) or loop.is_async:
                        raise self._refuse("has a loop that is not allowed. Write it like 'for item in items'.")
                    self._validate(loop.iter, bound, depth + 1)
                    bound |= {loop.target.id}
                    children += loop.ifs
            case ast.Attribute(attr=name) if name.startswith("_"):
                raise self._refuse(f"uses {name!r}, and no field starts with '_'. Name a field.")
            case ast.Compare(
                ops=[ast.Eq() | ast.NotEq()], comparators=[ast.Constant(value=None) | ast.Name(id="null")]
            ):
                node.ops = [ast.Is() if isinstance(node.ops[0], ast.Eq) else ast.IsNot()]
            case _ if not isinstance(node, _SYNTAX):
                raise self._refuse(
                    f"uses {ast.unparse(node)[:60] or type(node).__name__}, which is not allowed. "
                    "Use arithmetic, comparisons, 'and', 'or' and 'not'."
                )
        for child in children:
            self._validate(child, bound, depth + 1)

    def _refuse(self, problem: str) -> InvalidInput:
        return InvalidInput(f"The check {self.expression[:100]!r} {problem}")
