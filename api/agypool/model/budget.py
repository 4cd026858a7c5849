"""Reads a batch's token budget, which only an explicit value changes."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError

from agypool.model.errors import InvalidInput

Tokens = Annotated[int, Field(ge=1, le=10**15)]
NO_BUDGET: Literal["none"] = "none"
BUDGET_HELP = "Pause the batch once it has used so many tokens in all. `none` lifts an earlier budget."


def parse_budget(value: Any) -> int | Literal["none"] | None:
    """Give a number of tokens, NO_BUDGET, or None if the caller named no budget."""
    if value is None:
        return None
    if str(value).strip().lower() == NO_BUDGET:
        return NO_BUDGET
    try:
        return TypeAdapter(Tokens).validate_python(str(value))
    except ValidationError:
        raise InvalidInput(
            f"max_tokens must be a whole number of 1 or more, or none, not {str(value)[:40]!r}."
        ) from None


Budget = Annotated[Tokens | Literal["none"], BeforeValidator(parse_budget)]
