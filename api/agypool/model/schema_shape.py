"""Works out what a JSON Schema's answers look like, through its references and branches. Pure."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from agypool.model.column_type import ColumnType

_Schema = dict[str, Any]
_MOST_LEVELS = 6
_MOST_TYPES = 5_000
"""References can multiply at each level. What lies past these limits takes its type from the answers."""
_JSON_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


def resolve(root: _Schema, reference: Any) -> _Schema:
    """Follow a JSON pointer within the schema. Any other reference gives a schema that says nothing."""
    if not (isinstance(reference, str) and (reference == "#" or reference.startswith("#/"))):
        return {}
    target: Any = root
    for part in unquote(reference).split("/")[1:]:
        by_name = {str(index): item for index, item in enumerate(target)} if isinstance(target, list) else target
        target = by_name.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(by_name, dict) else None
    return target if isinstance(target, dict) else {}


def json_types(root: _Schema, node: _Schema) -> set[str]:
    """Name the JSON types that a node's branches declare."""
    return _types(list(_branches(root, [node])))


def is_choice(root: _Schema, node: _Schema) -> bool:
    """Tell whether the model picks the node's value from a few, and so does not copy it."""
    return "boolean" in json_types(root, node) or any("enum" in it or "const" in it for it in _branches(root, [node]))


def choices(schema: _Schema, field: str, part: str | None = None) -> list[str]:
    """List the texts that a field is chosen from. Those of a list are its items', or those of a `part` of them."""
    branches = list(_branches(schema, _properties(list(_branches(schema, [schema]))).get(field, [])))
    branches += _branches(schema, _items(branches))
    if part:
        branches = list(_branches(schema, _properties(branches).get(part, [])))
    return [it for branch in branches for it in branch.get("enum") or [branch.get("const")] if isinstance(it, str)]


def schema_columns(schema: _Schema) -> dict[str, list[str] | None]:
    """Name the columns of a structured answer. A list's column has the names of its items' parts."""
    columns: dict[str, list[str] | None] = {}
    for name, nodes in _properties(list(_branches(schema, [schema]))).items():
        branches = list(_branches(schema, nodes))
        parts = list(_properties(list(_branches(schema, _items(branches)))))
        columns[name] = parts if "array" in _types(branches) else None
    return columns


def column_types(schema: _Schema) -> dict[str, ColumnType]:
    """Give the declared type of each column."""
    allowance = iter(range(_MOST_TYPES))

    def type_of(nodes: list[Any], level: int) -> ColumnType:
        if level > _MOST_LEVELS or next(allowance, None) is None:
            return None
        branches = list(_branches(schema, nodes))
        kinds = _types(branches) - {"null"}
        if kinds == {"array"}:
            return [type_of(_items(branches), level + 1)]
        if kinds == {"object"}:
            return {name: type_of(inner, level + 1) for name, inner in _properties(branches).items()}
        if kinds == {"string"}:
            formats = {branch.get("format") for branch in branches if "string" in _types([branch])}
            return "date" if formats == {"date"} else "date-time" if formats == {"date-time"} else "string"
        if kinds == {"number", "string"}:
            return "decimal"  # as pydantic writes it
        return "number" if kinds == {"integer", "number"} else kinds.pop() if len(kinds) == 1 else None

    return {name: type_of(nodes, 0) for name, nodes in _properties(list(_branches(schema, [schema]))).items()}


def takes_any_key(schema: _Schema) -> bool:
    """Tell whether the schema asks for keys that it does not name, as that of a dict does."""
    return any(it.get("additionalProperties") or it.get("patternProperties") for it in _branches(schema, [schema]))


def _branches(root: _Schema, nodes: list[Any]) -> Iterator[_Schema]:
    """Give these nodes, and once each all that may apply to the same value, in the order in which they are written."""
    stack, seen = nodes[::-1], set()
    while stack:
        if not isinstance(node := stack.pop(), dict) or not node or id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        inner: list[Any] = [resolve(root, node.get("$ref"))]
        inner += [each for key in ("allOf", "anyOf", "oneOf") if isinstance(node.get(key), list) for each in node[key]]
        inner += [node.get("then"), node.get("else"), *_mapping(node, "dependentSchemas").values()]
        stack += reversed(inner)


def _types(branches: list[_Schema]) -> set[str]:
    kinds: set[str] = set()
    for branch in branches:
        if declared := branch.get("type"):
            kinds.update(map(str, declared if isinstance(declared, list) else [declared]))
        elif "const" in branch or isinstance(branch.get("enum"), list):
            kinds.update(_JSON_TYPES.get(type(value), "null") for value in branch.get("enum") or [branch.get("const")])
        elif "properties" in branch or "items" in branch:
            kinds.add("object" if "properties" in branch else "array")
    return kinds


def _properties(branches: list[_Schema]) -> dict[str, list[Any]]:
    found: dict[str, list[Any]] = {}
    for branch in branches:
        for name, node in _mapping(branch, "properties").items():
            found.setdefault(name, []).append(node)
    return found


def _items(branches: list[_Schema]) -> list[Any]:
    declared = [branch.get(key) for branch in branches for key in ("prefixItems", "items")]
    return [node for each in declared for node in (each if isinstance(each, list) else [each])]


def _mapping(node: _Schema, key: str) -> _Schema:
    return found if isinstance(found := node.get(key), dict) else {}
