"""Defines ExtractSpec, from which Python, the CLI, HTTP and MCP take an extraction's options and their help."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from agypool.model.answer_options import AnswerOptions, Names, Texts
from agypool.model.base import option
from agypool.model.batch import ReadMode
from agypool.model.budget import BUDGET_HELP, Budget
from agypool.model.encoding import ENCODING_HELP, Encoding
from agypool.model.errors import InvalidInput
from agypool.model.spec import WithJobOptions


def _as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


class ExtractSpec(AnswerOptions, WithJobOptions):
    """One job for each document. docs/extraction.md describes each field."""

    paths: Texts = Field(
        min_length=1,
        description="Documents, mails and archives; folders; glob patterns. Over HTTP, also ids of uploads.",
    )
    schema: Annotated[Any, WithJsonSchema({"type": ["object", "null"]})] = option(
        "A JSON Schema, in place of `fields`."
    )
    prompt: str | None = option(
        "More instructions. Alone, it gives a text for each document, which exports to a folder."
    )
    pages: int | None = option("Split PDFs into parts of so many pages.", ge=1)
    merge: bool = option("With `pages`, join the parts into one row for each document.", False)
    each: str | None = option(
        "Give a row for each such record in a document, such as 'invoice'.", min_length=1, max_length=200
    )
    verify: Names = option("Also look for these text fields word for word, and doubt a row that cannot be checked.", [])
    no_verify: Names = option("Do not look for these fields in the document, since they are computed.", [])
    readings: int = option("With 2, read each document again in another way, and doubt what differs.", 1, ge=1, le=2)
    read: ReadMode = option(
        "How PDFs reach the model: file, or text for their text layer, which costs less and loses the layout.", "file"
    )
    compare: bool = option(
        "Read a sample both as files and as text (packed, if asked), and compare answers, tokens and time.", False
    )
    exclude: Texts = option("Skip files, folders and members of archives that match these patterns: '*.png'.", [])
    password_file: Annotated[str | None, BeforeValidator(_as_text)] = option(
        "A file with a password on each line, to try on locked PDFs, Office files and ZIP archives."
    )
    encoding: Encoding | None = option(ENCODING_HELP)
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
        if self.compare and self.sample is None:
            raise InvalidInput("`compare` pays for each document twice, so it needs a `sample`.")
        if not self.is_structured and not (self.prompt and self.prompt.strip()):
            raise InvalidInput("Say what to extract: `fields`, `schema`, or `prompt` alone for a text per document.")
        given = {name for name in type(self).model_fields if getattr(self, name)}
        given -= {"readings"} if self.readings == 1 else set()
        if not self.is_structured and (names := given & {"verify", "no_verify", "each", "readings"}):
            raise InvalidInput(f"`{min(names)}` needs fields. Add `fields` or `schema`.")
        if self.compare and (names := given & {"readings", "escalate", "each", "merge"}):
            raise InvalidInput(f"`compare` sets two single readings side by side, so it takes no `{min(names)}`.")
        if self.merge and not self.pages:
            raise InvalidInput("`merge` joins the parts that `pages` makes. Add `pages`, or leave it out.")
        if names := set(self.verify) & set(self.no_verify):
            raise InvalidInput(f"{min(names)!r} is in both `verify` and `no_verify`. Name it in one.")
        return self
