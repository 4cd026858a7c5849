"""Loads the tokens of `serve`. The weaker two are derived from the full one, and do not reveal it."""

import hmac
import secrets
from dataclasses import dataclass

from agypool.model.errors import InvalidInput
from agypool.settings import Settings
from agypool.system.files import read_or_create


@dataclass(frozen=True, repr=False)
class Tokens:
    full: str
    metrics: str
    """This token reads /metrics, and nothing else."""
    console: str
    """This token signs a browser in to the console, which can submit nothing."""


def load_tokens(settings: Settings) -> Tokens:
    settings.make_home()
    file = settings.state / "token"
    full = (settings.token or read_or_create(file, secrets.token_urlsafe(32))).strip()
    # An empty token would match a request that has none.
    if not (full and full.isascii() and full.isprintable()):
        source = "AGYPOOL_TOKEN" if settings.token else file
        problem = f"The token in {source} is empty, or is not ASCII text. Remove it, and one is made."
        raise InvalidInput(problem, "INVALID_SETTING")
    # Grants do not limit the console, so a caller who has the full token must not be able to derive the console's.
    console_secret = read_or_create(settings.state / "console-secret", secrets.token_urlsafe(32))

    def derive(purpose: str) -> str:
        return hmac.new(full.encode(), purpose.encode(), "sha256").hexdigest()[:40]

    return Tokens(full, settings.metrics_token or derive("metrics"), derive(f"console {console_secret}"))
