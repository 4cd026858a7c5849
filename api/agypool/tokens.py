"""The secrets of `serve`. The weaker two are derived, so that handing one out gives away no more than it opens."""

import hmac
import secrets
from dataclasses import dataclass

from agypool.host import kept_secret
from agypool.settings import Settings


@dataclass(frozen=True, repr=False)
class Tokens:
    full: str
    metrics: str
    """Reads /metrics, and nothing else."""
    console: str
    """Signs a browser in to the console, which can submit nothing."""


def load_tokens(settings: Settings) -> Tokens:
    settings.make_home()
    full = settings.token or kept_secret(settings.state / "token", secrets.token_urlsafe(32))

    def derived(purpose: str) -> str:
        return hmac.new(full.encode(), purpose.encode(), "sha256").hexdigest()[:40]

    return Tokens(full, settings.metrics_token or derived("metrics"), derived("console"))
