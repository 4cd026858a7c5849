"""Defines tiers, which are short names for a model and its default timeout."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import BeforeValidator

from agypool.model.base import Input
from agypool.model.duration import parse_timeout
from agypool.model.errors import InvalidInput, did_you_mean

Effort = Literal["low", "medium", "high", "xhigh", "max"]
DEFAULT_TIER = "flash-3.8-med"
MODEL_TIMEOUT = 900.0
GROUPS = ("gemini", "argon", "3p", "custom")
"""Models of one group drain one quota."""

_SHORT = {"low": "lo", "medium": "med", "high": "hi", "xhigh": "xhi"}
EFFORTS: dict[str, tuple[str, ...]] = {
    **{f"gemini-4-{family}": ("low", "medium", "high", "xhigh") for family in ("neon", "hydrogen")},
    **{f"gemini-4-{family}": ("low", "medium", "high") for family in ("carbon", "argon")},
    **{f"gemini-{version}-flash": ("low", "medium", "high") for version in ("3.6", "3.7", "3.8")},
    "gemini-3.1-pro": ("low", "high"),
    "claude-opus-4-6-thinking": (),
    "claude-sonnet-4-6": (),
}
"""The efforts that each known model takes."""


class Tier(Input):
    model: str
    timeout: Annotated[float, BeforeValidator(parse_timeout)] = MODEL_TIMEOUT


TIERS = {
    f"{family}-{version}-{_SHORT[effort]}": Tier.model_construct(
        model=f"{base}-{effort}", timeout=600.0 if family == "flash" else MODEL_TIMEOUT
    )
    for base, efforts in EFFORTS.items()
    for effort in efforts
    for _, version, family in [base.split("-")]
}


def find_tier(name: str, tiers: Mapping[str, Tier]) -> Tier:
    if name in tiers:
        return tiers[name]
    by_model = {tier.model: known for known, tier in tiers.items()}
    guess = by_model.get(name) or name.replace("flash-3.5-", "flash-3.8-")
    hint = did_you_mean(guess, tiers, cutoff=0)
    raise InvalidInput(f"There is no tier {name[:80]!r}.{hint} `agypool models` lists them.", "INVALID_TIER")


def sibling_tier(model: str, effort: str, tiers: Mapping[str, Tier]) -> str | None:
    """For a model that is fixed at one effort, name the tier of the same model at this effort."""
    family, _, fixed = model.rpartition("-")
    siblings = (name for name, tier in tiers.items() if tier.model == f"{family}-{effort}")
    return next(siblings, None) if fixed in get_args(Effort) else None


def effort_flag(model: str, effort: str | None) -> str | None:
    """Return the value for agy's --effort, if it needs one. Refuse an effort that the model cannot take."""
    if effort is None:
        return None
    fixed = re.search(rf"[-(]({'|'.join(get_args(Effort))})\)?$", model.lower())
    if fixed and fixed[1] == effort:
        return None
    if fixed:
        problem = f"{model} is fixed at effort {fixed[1]}. Drop the effort, or choose a tier or model with {effort}."
    elif effort not in (offered := EFFORTS.get(model, (effort,))):
        problem = f"{model} takes effort {' or '.join(offered)}." if offered else f"{model} takes no effort. Drop it."
    else:
        return effort
    raise InvalidInput(problem, "INVALID_MODEL")


class Choice(NamedTuple):
    """The model, effort and default timeout that a job's options resolve to."""

    tier: str | None
    model: str
    effort: str | None
    timeout: float


def resolve_model(tier: str | None, model: str | None, effort: str | None, tiers: Mapping[str, Tier]) -> Choice:
    if tier is not None and model:
        raise InvalidInput("Give a tier or a model, not both.")
    if model:
        return Choice(None, model, effort_flag(model, effort), MODEL_TIMEOUT)
    tier = DEFAULT_TIER if tier is None else tier
    found = find_tier(tier, tiers)
    return Choice(tier, found.model, effort_flag(found.model, effort), found.timeout)


def quota_group(name: str) -> str:
    """Return the quota group of a model, or of a group as agy's /usage names it."""
    name = name.lower()
    if "argon" in name:
        return "argon"
    if name.startswith("gemini"):
        return "gemini"
    return "3p" if name.startswith(("claude", "gpt")) else "custom"
