"""Sets up structlog for the pool's own processes. Events are fixed names with fields, and never hold prompts."""

import os
import re
import sys

import structlog

from agypool.settings import Settings
from agypool.system.redact import Redactor

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH", re.IGNORECASE)


def redactor(settings: Settings) -> Redactor:
    """Build a Redactor for this process's secrets, and for those that the operator passes on to agy."""
    names = ["GEMINI_API_KEY", *filter(_SECRET_NAME.search, settings.pass_env)]
    password = (settings.redis_url or "").rpartition("@")[0].partition("://")[2].partition(":")[2]
    passed_on = [os.environ.get(name, "").strip() for name in names]
    return Redactor([settings.token, settings.metrics_token, password, *passed_on])


def configure(settings: Settings) -> None:
    redact = redactor(settings)
    render = structlog.dev.ConsoleRenderer() if sys.stderr.isatty() else structlog.processors.JSONRenderer()

    def scrub(logger: object, method: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
        present = {key: value for key, value in event.items() if value is not None}
        return present | {key: redact(present[key]) for key in ("error", "exception") if key in present}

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
