"""The simulated account's models, and how --model and --effort choose one."""

DEFAULT_MODEL = "gemini-3.8-flash-medium"

_ALL = ("high", "medium", "low")
_FAMILIES = {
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


def select_model(model: str, effort: str) -> str:
    if model in LABELS:
        if effort and not model.endswith(f"-{effort}"):
            raise InvalidModel(model, effort, f"--model {model} conflicts with --effort={effort}")
        return model
    base = model or DEFAULT_MODEL.rpartition("-")[0]
    if base not in _FAMILIES:
        listing = "".join(f"\n  {label}" for label in LABELS.values())
        why = f"model {model} is not recognized as a known model or custom model in settings\nAvailable models:"
        raise InvalidModel(model, effort, why + listing)
    efforts = _FAMILIES[base][1]
    if effort and effort not in efforts:
        raise InvalidModel(model, effort, f"model {base} does not support --effort={effort}")
    return f"{base}-{effort or ('medium' if 'medium' in efforts else efforts[0])}"


def quota_group(model: str) -> str:
    if "argon" in model:
        return "argon"
    return "gemini" if model.startswith("gemini") else "3p"
