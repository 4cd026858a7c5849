"""agy's free commands: the model list, which shows whether it is signed in, and the quota gauge."""

import subprocess
from datetime import datetime
from typing import Any

from agypool.model.quota import QuotaWindow
from agypool.model.tier import quota_group
from agypool_worker.engine.base import QuotaProbe
from agypool_worker.engine.causes import Cause, cause_of_text
from agypool_worker.engine.cli.binary import Binary
from agypool_worker.engine.transcript import field, read_object

_TIMEOUT = 45


def list_models(binary: Binary) -> dict[str, str] | Cause:
    reply = _ask(binary, "models")
    models = dict(line.strip().split("\t", 1) for line in reply.stdout.splitlines() if "\t" in line.strip())
    if reply.returncode == 0 and models:
        return models
    return cause_of_text(f"{reply.stderr}\n{reply.stdout}".strip()[-500:] or "`agy models` listed nothing.")


def read_quota(binary: Binary) -> QuotaProbe:
    """Ask agy for the quota. Call this only when signed in, since agy would start a browser sign-in and block."""
    if binary.settings.auth == "api-key":
        return QuotaProbe([], "An API key has no quota gauge.")
    return parse_quota(_ask(binary, "--print=/usage", "--output-format", "json").stdout)


def parse_quota(stdout: str) -> QuotaProbe:
    reply = read_object(stdout, max(stdout.find("{"), 0))
    command = field(reply, "command", dict)
    if field(reply, "num_turns", int) or field(command, "name", str) != "usage":
        return QuotaProbe([], "agy gave no quota gauge.", reached_model=bool(field(reply, "num_turns", int)))
    windows = [
        QuotaWindow(
            group=quota_group(field(group, "name", str)),
            window=field(bucket, "window", str) or field(bucket, "id", str),
            remaining=remaining,
            # An untouched window's reset time is only now plus its length.
            resets_at=_reset_time(bucket) if remaining < 1 else None,
        )
        for group in field(field(command, "data", dict), "groups", list)
        for bucket in field(group, "buckets", list)
        if not field(bucket, "disabled", bool) and isinstance(bucket, dict)
        if isinstance(remaining := bucket.get("remaining_fraction"), int | float)
    ]
    return QuotaProbe(windows, None if windows else "agy shows no quota for this sign-in.")


def _reset_time(bucket: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(field(bucket, "reset_time", str)).astimezone()
    except ValueError:
        return None


def _ask(binary: Binary, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return binary.ask(*binary.sign_in_flags(), *arguments, timeout=_TIMEOUT)
    except (OSError, subprocess.TimeoutExpired) as error:
        return subprocess.CompletedProcess(arguments, 1, "", f"agy did not answer ({type(error).__name__}).")
