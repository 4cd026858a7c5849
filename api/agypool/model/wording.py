"""Words and shortens what every interface shows to people."""

import re
from collections.abc import Sequence

GROUP_NAMES = {
    "gemini": "Gemini",
    "argon": "Gemini Argon",
    "3p": "Claude and GPT",
    "custom": "Other models",
    "*": "All models",
}
_COMMAND = re.compile(r"`(agypool [a-z][^`\n]*?)( -- [^`\n]*)?`")


def shorten(name: str, longest: int) -> str:
    """Cut a name or a path in the middle, since its end often tells it from others."""
    head = (longest - 1) // 2
    return name if len(name) <= longest else f"{name[:head]}…{name[head + 1 - longest :]}"


def for_simulated_pool(message: str) -> str:
    """Add --simulate to each command that the message quotes, or it would act on the real pool."""

    def flagged(quoted: re.Match[str]) -> str:
        is_done = "--simulate" in quoted[1] or "--help" in quoted[1]
        return quoted[0] if is_done else f"`{quoted[1]} --simulate{quoted[2] or ''}`"

    return _COMMAND.sub(flagged, message)


def joined_text(parts: Sequence[tuple[str | None, str]]) -> str:
    """Join the texts of a document's parts, each of which is given after its pages."""
    if len(parts) == 1:
        return parts[0][1]
    return "\n".join(f"<!-- pages {pages} -->\n\n{text.strip()}\n" for pages, text in parts)
