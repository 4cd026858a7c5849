"""Finds the engines and their files on this machine, in the same way for callers and workers."""

import os
import re
import secrets
import shutil
import sys
from pathlib import Path
lazy from importlib import metadata

from agypool.model.base import digest
from agypool.model.errors import PoolUnavailable
from agypool.settings import Settings
from agypool.system.files import read_or_create

_CONVERSATION_FILES = (
    *(f"conversations/{{}}{ending}" for ending in (".db", ".db-wal", ".db-shm", ".db-journal", ".pb")),
    "presence/{}.lock",
    "annotations/{}.pbtxt",
    "implicit/{}.pb",
)
_GET_SDK = "install agypool with its `sdk` extra (`pip install '.[sdk]'` in its clone)"


def agy_command(settings: Settings) -> list[str]:
    if settings.simulate:
        return [sys.executable, "-P", "-m", "agypool_sim"]
    choices = [settings.agy] if settings.agy else ["agy", str(Path.home() / ".local/bin/agy")]
    if found := next(filter(None, map(shutil.which, choices)), None):
        return [str(Path(found).absolute())]
    missing = f"{settings.agy} is not an executable" if settings.agy else "agy is not on PATH or in ~/.local/bin"
    raise PoolUnavailable(
        f"{missing}. Install it from https://antigravity.google/docs, or set AGYPOOL_AGY to its path. "
        f"Or run Google's SDK in its place: {_GET_SDK}, and set AGYPOOL_ENGINE=sdk. "
        "To try agypool without either, add --simulate.",
        "AGY_NOT_FOUND",
    )


def sdk_version() -> str:
    """Return the version of Google's SDK without importing it, which takes a second."""
    try:
        return metadata.version("google-antigravity")
    except metadata.PackageNotFoundError:
        raise PoolUnavailable(
            f"The sdk engine needs Google's SDK: {_GET_SDK}. To run agy in its place, set AGYPOOL_ENGINE=cli.",
            "SDK_NOT_FOUND",
        ) from None


def find_engine(settings: Settings) -> str:
    """Name the program that runs jobs with these settings. Raises PoolUnavailable if it is not installed."""
    if settings.engine == "sdk":
        return f"SDK {sdk_version()}"
    return "agy-sim" if settings.simulate else agy_command(settings)[0]


def agy_home(settings: Settings) -> Path:
    """Return the folder that holds agy's `.gemini`. The simulator has its own, apart from the real agy's."""
    if settings.simulate:
        return settings.state / "agy-home"
    return Path(os.environ.get("AGY_SIM_HOME") or Path.home())


def agy_state(settings: Settings) -> Path:
    return agy_home(settings) / ".gemini/antigravity-cli"


def sdk_state(settings: Settings) -> Path:
    """Return the folder of the SDK's conversations. It lies beside agy's, so that one host id covers both."""
    return agy_home(settings) / ".gemini/agypool-sdk"


def host_id(settings: Settings) -> str:
    """Return this host's id. It is stored with agy's conversations, so it follows them and not the hostname."""
    return read_or_create(agy_state(settings) / "agypool-host", f"h-{secrets.token_hex(5)}")


def sign_in_id(settings: Settings) -> str:
    """Return the id of the workers that share a quota. All logins get the same id, unless `account` is set."""
    variable = {"api-key": "GEMINI_API_KEY", "cloud": "GOOGLE_CLOUD_PROJECT"}.get(settings.auth or "", "")
    value = os.environ.get(variable)
    name = settings.account or (value and digest(value, 8))
    return f"{settings.auth}:{name}" if name else str(settings.auth)


def erase_conversation(settings: Settings, conversation_id: str) -> None:
    """Delete a conversation's files, for which neither engine has a command. agy's index of titles is left alone."""
    if not re.fullmatch(r"\w[\w-]+", conversation_id):
        return
    for state in (agy_state(settings), sdk_state(settings)):
        shutil.rmtree(state / "brain" / conversation_id, ignore_errors=True)
        for file in _CONVERSATION_FILES:
            (state / file.format(conversation_id)).unlink(missing_ok=True)
