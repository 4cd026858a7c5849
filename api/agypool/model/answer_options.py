"""Defines the options that a batch of rows and an extraction share: what to ask for, and how to check and try it."""

import os
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from agypool.model.base import Input, option
from agypool.model.pack import MAX_PACK


def split_at_commas(texts: Iterable[str]) -> list[str]:
    return [name.strip() for name in ",".join(texts).split(",") if name.strip()]


def _as_list(value: Any) -> list[Any]:
    values = [value] if isinstance(value, str | Mapping) or not isinstance(value, Iterable) else value
    return [os.fspath(each) if isinstance(each, os.PathLike) else each for each in values if each is not None]


Texts = Annotated[list[str], BeforeValidator(_as_list)]
Names = Annotated[Texts, AfterValidator(split_at_commas)]


class AnswerOptions(Input):
    fields: str | None = option(
        "Name, optional type and optional hint: 'vendor, date date, total float: amount due, state paid|open, "
        "items[name, qty int]'."
    )
    check: Texts = option("Mark a row for review unless these rules hold: 'abs(net + tax - total) < 0.02'.", [])
    require: Names = option("Mark a row for review if one of these fields is null or empty: number,total.", [])
    escalate: str | None = option("Have this tier read each doubtful row again, once, within the batch's budget.")
    sample: int | None = option("Do only so many inputs, to forecast the rest. The full run reuses them.", ge=1)
    pack: int = option(
        "Put up to so many small texts in one run: cheaper, perhaps less exact. One without a sound answer is redone.",
        1,
        ge=1,
        le=MAX_PACK,
    )
    fresh: bool = option("Pay again, and reuse no earlier answer.", False)
