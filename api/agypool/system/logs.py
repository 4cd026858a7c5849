"""structlog's set-up for the pool's own processes. Events are fixed names with fields; prompts stay out."""

import os
import sys

import structlog

from agypool.settings import Settings
from agypool.system.redact import Redactor


def redactor(settings: Settings) -> Redactor:
    """Knows this process's secrets, and the values that the operator passes on to agy."""
    names = ["GEMINI_API_KEY", *(name for name in settings.pass_env if _is_secret(name))]
    password = (settings.redis_url or "").rpartition("@")[0].partition("://")[2].partition(":")[2]
    return Redactor(
        [settings.token, settings.metrics_token, password, *(os.environ.get(it, "").strip() for it in names)]
    )


def configure(settings: Settings) -> None:
    redact = redactor(settings)
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()

    def scrub(logger: object, method: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
        return {key: redact(it) if key in ("error", "exception") else it for key, it in event.items() if it is not None}

    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,  # plain, since a rich traceback would show local variables
            scrub,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )


def _is_secret(name: str) -> bool:
    return any(word in name.upper() for word in ("KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH"))
