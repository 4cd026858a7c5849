"""Facts about this machine that callers and workers must agree on."""

import os
import re
import resource
import secrets
import shutil
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from agypool.model.base import digest
from agypool.model.errors import InvalidInput, PoolUnavailable
from agypool.settings import Settings

CONFIG_FOLDERS = (".agents", ".agent", "_agents", "_agent", ".gemini")
"""Where agy looks for a workspace's own rules, hooks and MCP servers."""
PROGRAM_CONFIG = ("hooks.json", "hooks", "mcp_config.json", "mcp.json", "plugins", "plugins.json")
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
    """Give the version of Google's SDK, without the second that importing it takes."""
    from importlib import metadata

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
    """The folder that holds agy's `.gemini`; the simulator keeps one apart from the real agy's."""
    if settings.simulate:
        return settings.state / "agy-home"
    return Path(os.environ.get("AGY_SIM_HOME") or Path.home())


def agy_state(settings: Settings) -> Path:
    return agy_home(settings) / ".gemini/antigravity-cli"


def sdk_state(settings: Settings) -> Path:
    """Give the folder of the SDK's conversations. It lies beside agy's, so that the host id stands for both."""
    return agy_home(settings) / ".gemini/agypool-sdk"


def host_id(settings: Settings) -> str:
    """An id kept beside agy's conversations: whoever has the one has the others, whatever the hostname."""
    return read_or_create(agy_state(settings) / "agypool-host", f"h-{secrets.token_hex(5)}")


def read_or_create(file: Path, fresh: str) -> str:
    """The file's text; `fresh` becomes that text for whoever comes first."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f"{file.name}.{secrets.token_hex(4)}")
        draft.touch(mode=0o600)
        draft.write_text(fresh, "utf-8")
        try:
            os.link(draft, file)
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    return file.read_text("utf-8").strip()


def sign_in_id(settings: Settings) -> str:
    """Workers with the same id share a quota. Logins cannot be told apart without reading tokens."""
    variable = {"api-key": "GEMINI_API_KEY", "cloud": "GOOGLE_CLOUD_PROJECT"}.get(settings.auth or "", "")
    value = os.environ.get(variable)
    name = settings.account or (value and digest(value, 8))
    return f"{settings.auth}:{name}" if name else str(settings.auth)


def check_trusted(folder: Path, parents: bool = True) -> None:
    """Refuse a folder whose agy configuration runs programs, whatever the job's access."""
    chain = [folder, *(folder.parents if parents else ())]
    # agy also reads the parents, as far as the root of the repository.
    root = next((index for index, parent in enumerate(chain) if (parent / ".git").exists()), 0)
    for parent in chain[: root + 1]:
        for path in (parent / config / name for config in CONFIG_FOLDERS for name in PROGRAM_CONFIG):
            if path.exists():
                raise InvalidInput(
                    f"{path} lets this folder run programs through agy. If you trust it, set trust_workspace.",
                    "UNTRUSTED_WORKSPACE",
                )


def erase_conversation(settings: Settings, conversation_id: str) -> None:
    """Delete a conversation's files, for which neither engine has a command. agy's index of titles is left alone."""
    if not re.fullmatch(r"\w[\w-]+", conversation_id):
        return
    for state in (agy_state(settings), sdk_state(settings)):
        shutil.rmtree(state / "brain" / conversation_id, ignore_errors=True)
        for file in _CONVERSATION_FILES:
            (state / file.format(conversation_id)).unlink(missing_ok=True)


def raise_file_limit() -> None:
    """Each slot or client holds a few, and macOS allows 256 by default."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 8192 if hard < 0 else min(hard, 8192)), hard))


def stop_with_parent() -> None:
    """For the local pool's processes, whose stdin is a pipe from the supervisor."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
