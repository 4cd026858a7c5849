"""The simulated account's models, and how --model and --effort choose one."""

from agypool_sim.scenario import Scenario

DEFAULT_MODEL = "gemini-3.8-flash-medium"

_ALL = ("high", "medium", "low")
_FAMILIES = {
    "gemini-4-neon": ("Gemini 4 Neon", ("xhigh", *_ALL)),
    "gemini-4-hydrogen": ("Gemini 4 Hydrogen", ("xhigh", *_ALL)),
    "gemini-4-carbon": ("Gemini 4 Carbon", _ALL),
    "gemini-4-argon": ("Gemini 4 Argon", _ALL),
    "gemini-3.8-flash": ("Gemini 3.8 Flash", _ALL),
    "gemini-3.7-flash": ("Gemini 3.7 Flash", _ALL),
    "gemini-3.6-flash": ("Gemini 3.6 Flash", _ALL),
    "gemini-3.1-pro": ("Gemini 3.1 Pro", ("high", "low")),
    "claude-opus-5-5": ("Claude Opus 5.5", _ALL),
    "gpt-oss-120b": ("GPT-OSS 120B", ("medium",)),
}
LABELS = {
    f"{base}-{effort}": f"{label} ({effort.title()})"
    for base, (label, efforts) in _FAMILIES.items()
    for effort in efforts
} | {"claude-sonnet-4-6": "Claude Sonnet 4.6 (Thinking)", "claude-opus-4-6-thinking": "Claude Opus 4.6 (Thinking)"}


class InvalidModel(Exception):
    def __init__(self, model: str, effort: str, why: str) -> None:
        super().__init__(f'invalid model selection (--model "{model}" --effort "{effort}"): {why}')


def offered_models(scenario: Scenario) -> dict[str, str]:
    return {slug: label for slug, label in LABELS.items() if scenario.models is None or slug in scenario.models}


def select_model(model: str, effort: str, scenario: Scenario) -> str:
    slug, offered = _slug(model, effort), offered_models(scenario)
    why = f"model {model} is not recognized as a known model or custom model in settings"
    if not scenario.model_list:
        raise InvalidModel(model, effort, why)
    if slug not in offered:
        raise InvalidModel(model, effort, "\n  ".join([f"{why}\nAvailable models:", *offered.values()]))
    return slug


def _slug(model: str, effort: str) -> str:
    if model in LABELS and effort and not model.endswith(f"-{effort}"):
        raise InvalidModel(model, effort, f"--model {model} conflicts with --effort={effort}")
    base = model or DEFAULT_MODEL.rpartition("-")[0]
    if base not in _FAMILIES:
        return model
    efforts = _FAMILIES[base][1]
    if effort and effort not in efforts:
        raise InvalidModel(model, effort, f"model {base} does not support --effort={effort}")
    return f"{base}-{effort or ('medium' if 'medium' in efforts else efforts[0])}"


def quota_group(model: str) -> str:
    if "argon" in model:
        return "argon"
    return "gemini" if model.startswith("gemini") else "3p"
