"""Defines ExtractSpec, from which Python, the CLI, HTTP and MCP take an extraction's options and their help."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from agypool.model.base import option
from agypool.model.batch import ReadMode
from agypool.model.budget import BUDGET_HELP, Budget
from agypool.model.errors import InvalidInput
from agypool.model.pack import MAX_PACK
from agypool.model.spec import WithJobOptions


def split_at_commas(texts: Iterable[str]) -> list[str]:
    return [name.strip() for name in ",".join(texts).split(",") if name.strip()]


def _as_list(value: Any) -> list[Any]:
    values = [value] if isinstance(value, str | Mapping) or not isinstance(value, Iterable) else value
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values if each is not None]


Texts = Annotated[list[str], BeforeValidator(_as_list)]


class ExtractSpec(WithJobOptions):
    """One job for each document. docs/extraction.md describes each field."""

    paths: Texts = Field(
        min_length=1, description="PDFs, images and text files; folders; glob patterns. Over HTTP, also ids of uploads."
    )
    fields: str | None = option(
        "Name, optional type and optional hint: 'vendor, date date, total float: amount due, items[name, qty int]'."
    )
    schema: Annotated[Any, WithJsonSchema({"type": ["object", "null"]})] = option(
        'A JSON Schema of "type": "object", in place of `fields`.'
    )
    prompt: str | None = option(
        "More instructions. Alone, it gives a text for each document, which exports to a folder."
    )
    pages: int | None = option("Split PDFs into parts of so many pages.", ge=1)
    check: Texts = option("Mark a row for review unless these rules hold: 'abs(net + tax - total) < 0.02'.", [])
    verify: Annotated[Texts, AfterValidator(split_at_commas)] = option(
        "Mark a row for review unless these fields' values occur in the document's own text: number,total.", []
    )
    sample: int | None = option("Do only so many documents, to forecast the rest. The full run reuses them.", ge=1)
    read: ReadMode = option(
        "How PDFs reach the model: file, or text for their text layer, which costs less and loses the layout.", "file"
    )
    pack: int = option(
        "Put up to so many small texts in one run: cheaper, perhaps less exact. One without a sound answer is redone.",
        1,
        ge=1,
        le=MAX_PACK,
    )
    compare: bool = option(
        "Read a sample both as files and as text (packed, if asked), and compare answers, tokens and time.", False
    )
    fresh: bool = option("Pay again, and reuse no earlier answer.", False)
    max_tokens: Budget | None = option(BUDGET_HELP)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Validate keywords in which job fields, such as `tier`, may stand beside the extraction's own."""
        own = {name: value for name, value in keywords.items() if name in cls.model_fields}
        job_fields = {name: value for name, value in keywords.items() if name not in own}
        options = own.get("options") or {}
        return cls.parse(own | {"options": options | job_fields if isinstance(options, dict) else options})

    @property
    def is_structured(self) -> bool:
        """Tell whether each answer has fields, and is not a text."""
        return self.fields is not None or self.schema is not None

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.fields is not None and self.schema is not None:
            raise InvalidInput("Give `fields` or `schema`, not both.")
        if self.pack > 1 and not self.is_structured:
            raise InvalidInput("`pack` binds each answer to its document by a schema. Add `fields` or `schema`.")
        if self.compare and self.sample is None:
            raise InvalidInput("`compare` pays for each document twice, so it needs a `sample`.")
        if not self.is_structured and not (self.prompt and self.prompt.strip()):
            raise InvalidInput("Say what to extract: `fields`, `schema`, or `prompt` alone for a text per document.")
        if (self.check or self.verify) and not self.is_structured:
            raise InvalidInput("`check` and `verify` need fields. Add `fields` or `schema`.")
        return self
