"""The environment that an engine gets."""

import os
import re

from agypool.settings import Settings
from agypool.system.engines import agy_home

_BASICS = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_\w+|XDG_(RUNTIME_DIR|\w+_HOME|\w+_DIRS)"
    r"|DBUS_SESSION_BUS_ADDRESS|GNOME_KEYRING_CONTROL|(?i:(HTTPS?|ALL|NO)_PROXY)"
    r"|SSL_CERT_(FILE|DIR)|(CURL|REQUESTS)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|AGY_SIM_\w+"
)
_SIGN_IN_VARIABLES = {
    "api-key": ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL"),
    "cloud": (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_CLOUD_QUOTA_PROJECT",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_VERTEX_BASE_URL",
        "CLOUDSDK_CONFIG",
    ),
}


def environment(settings: Settings) -> dict[str, str]:
    """Build the environment from an allowlist, since every command that the engine runs inherits it."""
    # `pass_env` must not bring in the pool's own secrets, or bill another kind of sign-in.
    barred = {"GEMINI_API_KEY", "AGY_ADC_AUTH"}
    added = {name for name in settings.pass_env if name not in barred and not name.upper().startswith("AGYPOOL_")}
    env = {name: value for name, value in os.environ.items() if name in added or _BASICS.fullmatch(name)}
    # A file of variables that was saved on Windows leaves a carriage return in each.
    for name in os.environ.keys() & _SIGN_IN_VARIABLES.get(settings.auth or "", ()):
        env[name] = os.environ[name].strip()
    env["AGY_CLI_DISABLE_AUTO_UPDATE"] = "true"
    if settings.auth == "cloud":
        env["AGY_ADC_AUTH"] = "true"
    if settings.simulate:
        env["AGY_SIM_HOME"] = str(agy_home(settings))
    return env
