"""Filling a JSON schema from lines such as `Vendor: Acme`, in place of a model's understanding."""

import re
from typing import Any

from agypool_sim.wire import PAGE_BREAK, Json

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_BOOLEANS = {"true": True, "yes": True, "ja": True, "1": True, "false": False, "no": False, "nein": False, "0": False}
_EMPTY: Json = {"string": "", "number": 0, "integer": 0, "boolean": False, "array": [], "object": {}}
_TYPES: Json = {"string": [str], "number": [int, float], "integer": [int], "boolean": [bool], "null": []}
_MAX_DEPTH = 8


class Shape:
    """One node of a schema, with its references followed and its null alternative set aside."""

    def __init__(self, node: object, root: Json) -> None:
        self.root = root
        self.nullable = False
        self.node: Json = dict(node) if isinstance(node, dict) else {}
        for _ in range(_MAX_DEPTH):
            # Outer keys win, so a property keeps its own description.
            self.node = self._pop_inner() | self.node
        kinds = self.node.get("type") or ("object" if "properties" in self.node else ["string", "null"])
        kinds = [kinds] if isinstance(kinds, str) else kinds
        self.choices = [self.node["const"]] if "const" in self.node else self.node.get("enum")
        self.nullable |= None in self.choices if self.choices else "null" in kinds
        self.kind: str = next((kind for kind in kinds if kind != "null"), "null")

    def _pop_inner(self) -> Json:
        inner: Any = {}
        if "$ref" in self.node:
            inner = self.root
            for part in self.node.pop("$ref").split("/")[1:]:
                inner = inner.get(part.replace("~1", "/").replace("~0", "~"), {})
        elif keyword := next((key for key in ("anyOf", "oneOf", "allOf") if key in self.node), None):
            options = [option for option in self.node.pop(keyword) if isinstance(option, dict)]
            self.nullable |= any(option.get("type") == "null" for option in options)
            inner = next((option for option in options if option.get("type") != "null"), {})
        return inner if isinstance(inner, dict) else {}

    def properties(self) -> dict[str, Shape]:
        return {name: Shape(node, self.root) for name, node in self.node.get("properties", {}).items()}

    def item(self) -> Shape:
        return Shape(self.node.get("items"), self.root)

    def or_empty(self, value: object) -> object:
        if value is not None or self.nullable:
            return value
        if self.choices:
            return self.choices[0]
        return "1970-01-01" if self.node.get("format") == "date" else _EMPTY.get(self.kind)


def extract(schema: Json, text: str) -> object:
    root = Shape(schema, schema)
    lists = {name: shape.item() for name, shape in root.properties().items() if shape.kind == "array"}
    sections = {name: found for name, item in lists.items() if (found := _sections(item, text))}
    return sections or _answer("", root, text)


def _answer(name: str, shape: Shape, text: str) -> object:
    filled, fields = _fill(name, shape, _lines(text), 0), shape.properties()
    if len(fields) == 1 and isinstance(filled, dict) and not any(filled.values()):
        return filled | {key: _records(it.item(), text) for key, it in fields.items() if it.kind == "array"}
    return filled


def fitted(schema: Json, data: object) -> object:
    """Put a forced object, or a list of them, in the schema's one list, if only that makes it an answer."""
    fields = Shape(schema, schema).properties()
    if len(fields) != 1 or conforms(schema, data):
        return data
    wrapped = dict.fromkeys(fields, data if isinstance(data, list) else [data])
    is_list_of_objects = all(it.kind == "array" and it.item().node.get("required") for it in fields.values())
    return wrapped if is_list_of_objects and conforms(schema, wrapped) else data


def _records(item: Shape, text: str) -> list[Json]:
    """Fill an item for each run of labelled lines. One starts where a label comes again, or the first tops a page."""
    fields, pages = item.properties(), text.split(PAGE_BREAK)
    singles = [name for name, shape in fields.items() if shape.kind != "array"]
    runs: list[list[tuple[int, str, str]]] = []
    for page, content in enumerate(pages, 1):
        for line in (line for line in _lines(content) if ":" in line):
            if not (name := next((name for name, shape in fields.items() if _matches(name, shape, [line])), None)):
                continue
            is_repeated = runs and name in singles and any(name == seen for _, seen, _ in runs[-1])
            if not runs or is_repeated or ([name] == singles[:1] and runs[-1][-1][0] < page):
                runs.append([])
            runs[-1].append((page, name, line))
    numbered = [name for name, shape in fields.items() if "page" in name and shape.kind == "integer" and pages[1:]]
    return [
        _fill_object(item, [line for *_, line in run], 1) | {name: run[-("last" in name)][0] for name in numbered}
        for run in runs
    ]


def _sections(item: Shape, text: str) -> list[Json]:
    """Fill one item for each allowed `id` that is a tag in the text, from what that tag encloses."""
    parts = item.properties()
    ids = parts.pop("id").choices if "id" in parts else None
    tags = [tag for tag in ids or () if isinstance(tag, str)]
    bodies = {tag: text.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0] for tag in tags}
    return [
        {"id": tag} | {name: _answer(name, shape, body) for name, shape in parts.items()}
        for tag, body in bodies.items()
        if body
    ]


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines()]


def conforms(schema: Json, value: object) -> bool:
    """Check types, enums and required keys, which is enough to tell whether a forced answer ends the request."""
    return _conforms(Shape(schema, schema), value)


def break_schema(schema: Json) -> Json:
    """Return an object in which every property has the wrong type."""
    properties = Shape(schema, schema).properties()
    wrong = {name: "wrong" if shape.kind in ("array", "object") else ["wrong"] for name, shape in properties.items()}
    return wrong or {"unexpected": True}


def _conforms(shape: Shape, value: object) -> bool:
    if value is None:
        return shape.nullable
    if shape.choices:
        return value in shape.choices
    if shape.kind == "array":
        return isinstance(value, list) and all(_conforms(shape.item(), item) for item in value)
    if shape.kind != "object":
        return type(value) in _TYPES.get(shape.kind, []) and value == value
    if not isinstance(value, dict) or any(name not in value for name in shape.node.get("required", [])):
        return False
    return all(_conforms(inner, value[name]) for name, inner in shape.properties().items() if name in value)


def _fill(name: str, shape: Shape, lines: list[str], depth: int) -> object:
    if depth > _MAX_DEPTH:
        return shape.or_empty(None)
    if shape.kind == "object":
        filled = _fill_object(shape, lines, depth)
        return None if shape.nullable and all(value in (None, "", []) for value in filled.values()) else filled
    found = [match[1] for match in _matches(name, shape, lines)]
    if shape.kind == "array":
        return [_item(shape.item(), text) for text in found]
    return shape.or_empty(_convert(shape, found[0]) if found else None)


def _fill_object(shape: Shape, lines: list[str], depth: int) -> Json:
    """Fill each field. An object of texts that are named like the fields beside it gets their whole lines."""
    fields, filled = shape.properties(), dict[str, object]()
    for name, field in fields.items():
        parts = field.properties()
        if parts and all(part in fields.keys() - {name} and it.kind == "string" for part, it in parts.items()):
            sources = {part: _matches(part, fields[part], lines) for part in parts}
            filled[name] = {part: parts[part].or_empty(it[0].string if it else None) for part, it in sources.items()}
        else:
            filled[name] = _fill(name, field, lines, depth + 1)
    return filled


def _matches(name: str, shape: Shape, lines: list[str]) -> list[re.Match[str]]:
    labels = [shape.node.get("description", "").partition("\n")[0], name]
    return next(filter(None, (_labelled(label, lines, shape.kind == "array") for label in labels)), [])


def _labelled(label: str, lines: list[str], singular_too: bool) -> list[re.Match[str]]:
    label = label.replace("_", " ").strip().rstrip(":")
    if not label:
        return []
    forms = [label]
    if singular_too:
        forms += [label.removesuffix("s"), label.removesuffix("es"), re.sub("ies$", "y", label)]
    spellings = "|".join("[ _]+".join(map(re.escape, form.split())) for form in forms if form)
    pattern = re.compile(rf"(?:{spellings})(?!\w)\s*:?\s*(.*)", re.IGNORECASE)
    return list(filter(None, map(pattern.match, lines)))


def _item(shape: Shape, text: str) -> object:
    if shape.kind != "object":
        return shape.or_empty(_convert(shape, text))
    cells = (cell.strip() for cell in text.split("|"))
    return {name: inner.or_empty(_convert(inner, next(cells, ""))) for name, inner in shape.properties().items()}


def _convert(shape: Shape, text: str) -> object:
    if not text:
        return None
    if shape.choices:
        return next((choice for choice in shape.choices if str(choice).lower() == text.lower()), None)
    if shape.kind == "boolean":
        return _BOOLEANS.get(text.split()[0].lower().rstrip(".,"))
    if shape.kind in ("number", "integer"):
        number = _number(text)
        return round(number) if number is not None and shape.kind == "integer" else number
    if shape.kind != "string":
        return None
    return _date(text) if shape.node.get("format") == "date" else text


def _number(text: str) -> float | None:
    match = re.search(r"([-−]\s*(?:[^\w\s]|[A-Z]{3})?\s*)?(\d(?:[\d.,'\xa0]*\d)?)", text)
    if not match:
        return None
    digits = re.sub("['\xa0]", "", match[2])
    # The last separator marks the decimals, unless it is repeated or is a lone comma before three digits.
    last = max(".,", key=digits.rfind)
    whole, _, decimals = digits.rpartition(last)
    if digits.count(last) != 1 or re.fullmatch(r"[1-9]\d{0,2},\d{3}", digits):
        whole, decimals = digits, ""
    whole = re.sub("[.,]", "", whole)
    number = float(f"{whole}.{decimals}") if decimals else int(whole)
    return -number if match[1] else number


def _date(text: str) -> str | None:
    if match := re.search(r"\d{4}-\d\d-\d\d", text):
        return match[0]
    if match := re.search(r"(\d\d?)\.(\d\d?)\.(\d{4})", text):
        return f"{match[3]}-{match[2]:0>2}-{match[1]:0>2}"
    if match := re.search(rf"(\d\d?)\.? ({'|'.join(_MONTHS)})\w*\.? (\d{{4}})", text.lower()):
        return f"{match[3]}-{_MONTHS.index(match[2]) + 1:02}-{match[1]:0>2}"
    return None
