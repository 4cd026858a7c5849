"""Translates between agy's model slugs, which include the effort, and the names in Gemini's API."""

from collections.abc import Mapping
from typing import get_args

from agypool.model.errors import InvalidInput
from agypool.model.tier import EFFORTS, Effort

_API_NAMES = {"gemini-3.1-pro": "gemini-3.1-pro-preview"}
_THINKING_LEVELS = {"low": "low", "medium": "medium", "high": "high", "xhigh": "extra_high"}


def api_model(model: str, effort: str | None) -> tuple[str, str | None]:
    """Give the API's name for a model, and the thinking level."""
    base, _, ending = model.rpartition("-")
    if ending in get_args(Effort):
        model, effort = base, ending
    if effort and effort not in _THINKING_LEVELS:
        raise InvalidInput(f"The sdk engine has no effort {effort}. Its highest is xhigh.", "INVALID_MODEL")
    return _API_NAMES.get(model, model), effort and _THINKING_LEVELS[effort]


def slugs(listed: Mapping[str, str]) -> dict[str, str]:
    """Turn the API's labels by name into labels by slug. A known model gets a slug for each of its efforts."""
    bases = {name: base for base, name in _API_NAMES.items()}
    found: dict[str, str] = {}
    for name, label in listed.items():
        base = bases.get(name, name)
        found |= {f"{base}-{effort}": f"{label} ({effort.title()})" for effort in EFFORTS.get(base, ())}
        if not EFFORTS.get(name):
            found[name] = label
    return found
