"""Schemas as pydantic and zod write them."""

import datetime as dt
import enum
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AnyUrl, BaseModel, Field, RootModel

from agypool.model.fields_shorthand import parse_fields
from agypool.model.schema import parse_schema, violations
from agypool.model.schema_shape import column_types, schema_columns


class State(enum.Enum):
    PAID = "paid"


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]
    weight: float


class Section(BaseModel):
    title: Annotated[str, Field(pattern=r"^\p{Lu}")]
    day: dt.date | None
    at: dt.datetime
    price: Decimal
    state: State
    link: AnyUrl
    id: uuid.UUID
    pets: list[Annotated[Cat | Dog, Field(discriminator="kind")]]
    children: list[Section] = []


def test_a_model_that_holds_itself_gives_typed_columns():
    schema = parse_schema(Section)
    answer = Section(
        title="Ärger",
        day=None,
        at="2024-03-05T10:00",
        price="1.50",
        state="paid",
        link="https://example.com",
        id=uuid.uuid4(),
        pets=[],
    )
    assert violations(schema, answer.model_copy(update={"children": [answer]}).model_dump(mode="json")) == []
    assert list(schema["properties"]) == list(schema_columns(schema)) == list(Section.model_fields)
    types = column_types(schema)
    assert [types[name] for name in ("day", "at", "price", "state")] == ["date", "date-time", "decimal", "string"]
    assert types["pets"] == [{"kind": "string", "lives": "integer", "weight": "number"}]


@pytest.mark.parametrize(
    ("model", "columns", "answer"),
    [
        (RootModel[list[Cat]], {"items": ["kind", "lives"]}, {"items": [{"kind": "cat", "lives": 9}]}),
        (RootModel[Cat | Dog], dict.fromkeys(["kind", "lives", "weight"]), {"kind": "dog", "weight": 2.5}),
        (RootModel[State], {"value": None}, {"value": "paid"}),
    ],
)
def test_any_root_is_accepted(model, columns, answer):
    schema = parse_schema(model)
    assert (schema["type"], schema_columns(schema), violations(schema, answer)) == ("object", columns, [])
    assert violations(schema, dict.fromkeys(answer, 0))
    assert parse_schema(schema) == schema


@pytest.mark.parametrize(
    "draft", ["http://json-schema.org/draft-07/schema#", "https://json-schema.org/draft/2020-12/schema"]
)
@pytest.mark.parametrize(
    ("rule", "right", "wrong"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"pattern": r"^(?<word>\p{L}+)\u{1F600}?$"}, "Zoë😀", "Zo3"),
        ({"patternProperties": {r"^\p{L}$": {"type": "integer"}}, "additionalProperties": False}, {"é": 1}, {"1": 1}),
        ({"patternProperties": {r"^\p{L}$": {"type": "integer"}}}, {"1": "a"}, {"é": "a"}),
        ({"format": "date"}, "2024-02-29", "2023-02-29"),
        ({"format": "date-time"}, "2024-03-05T10:00:00Z", "5 March, 10:00"),
        ({"format": "time"}, "10:00:00", "25:00:00"),
        ({"format": "duration"}, "P3DT4H", "3 days"),
        ({"format": "email"}, "ann@example.com", "ann@"),
        ({"format": "uri"}, "https://example.com/a", "example"),
        ({"format": "uuid"}, str(uuid.UUID(int=7)), "7"),
        ({"format": "ipv4"}, "192.0.2.1", "192.0.2"),
    ],
    ids=str,
)
def test_rules_hold_as_their_writers_mean_them(draft, rule, right, wrong):
    schema = parse_schema({"$schema": draft, "type": "object", "properties": {"a": rule, "again": {"$ref": "#"}}})
    assert violations(schema, {"a": right, "again": {"a": right}}) == []
    assert len(violations(schema, {"a": wrong, "again": {"a": wrong}})) == 2


def test_fields_offer_a_choice():
    schema = parse_fields("kind invoice|credit note: of the file, tags[] (a | b), total float | None")
    assert violations(schema, {"kind": "credit note", "tags": ["b"], "total": 1.5}) == []
    assert violations(schema, dict.fromkeys(["kind", "tags", "total"])) == []
    assert len(violations(schema, {"kind": "other", "tags": ["c"], "total": "float"})) == 3
