"""The secrets of `serve`. The weaker two are derived, so that handing one out gives away no more than it opens."""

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
    """Reads /metrics, and nothing else."""
    console: str
    """Signs a browser in to the console, which can submit nothing."""


def load_tokens(settings: Settings) -> Tokens:
    settings.make_home()
    file = settings.state / "token"
    full = (settings.token or read_or_create(file, secrets.token_urlsafe(32))).strip()
    # An empty one would match a request that has none.
    if not (full and full.isascii() and full.isprintable()):
        source = "AGYPOOL_TOKEN" if settings.token else file
        raise InvalidInput(
            f"The token in {source} is empty, or is not ASCII text. Remove it, and one is made.", "INVALID_SETTING"
        )

    # The console is the operator's and knows no grants, so a caller must not be able to work its key out.
    own = read_or_create(settings.state / "console-secret", secrets.token_urlsafe(32))

    def derived(purpose: str) -> str:
        return hmac.new(full.encode(), purpose.encode(), "sha256").hexdigest()[:40]

    return Tokens(full, settings.metrics_token or derived("metrics"), derived(f"console {own}"))
