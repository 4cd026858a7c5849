"""What `agypool doctor` and `agypool models` need to know of agy. No model is called."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from agypool.host import PROGRAM_CONFIG, agy_home, agy_state, host_id, sign_in_id
from agypool.logs import redactor
from agypool.model.check import Check, Checkup
from agypool.model.errors import PoolUnavailable
from agypool.model.outcome import Outcome
from agypool.model.tier import DEFAULT_TIER
from agypool.settings import Settings
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.cli import probes
from agypool_worker.engine.cli.binary import OLDEST_TESTED, Binary, Capabilities
from agypool_worker.engine.transcript import field

_INSTRUCTIONS = ("GEMINI.md", "AGENTS.md", "rules", "skills")


def examine(settings: Settings) -> Checkup:
    try:
        binary = Binary(settings)
        can = binary.capabilities()
    except PoolUnavailable as error:
        return Checkup(checks=[Check(name="agy", status="fail", detail=error.message, code=error.code)])
    found = probes.list_models(binary) if settings.auth else {}
    checks = [*_binary(binary, can), *_account(settings, found), _inherited(binary), _workspaces(settings)]
    return Checkup(checks=checks, models={} if isinstance(found, Cause) else found)


def _binary(binary: Binary, can: Capabilities) -> Iterator[Check]:
    name = "agy-sim (a simulator)" if binary.settings.simulate else binary.command[0]
    old = f"; versions before {'.'.join(map(str, OLDEST_TESTED))} are untested" if can.untested else ""
    yield Check(name="agy", status="warn" if old else "ok", detail=f"{name}, version {can.version}{old}")
    if "--settings" in can.flags:
        yield Check(name="flags", status="ok", detail="stream-json input and per-run permission rules")
    else:
        detail = "no --settings: `read` rests on agy's soft denials and your global rules, and `allow` is refused"
        yield Check(name="flags", status="warn", detail=detail)


def _account(settings: Settings, found: dict[str, str] | Cause) -> Iterator[Check]:
    if isinstance(found, Cause):
        advice = " Run `agy` to sign in, or renew the credentials." if found.outcome is Outcome.AUTH else ""
        detail = f"{redactor(settings)(found.message).rstrip('.')}.{advice}"
        yield Check(name="sign-in", status="fail", detail=detail, code=found.outcome or "AGY_UNAVAILABLE")
    elif found:
        untried = "; only --probe shows that Google accepts the key" if settings.auth == "api-key" else ""
        yield Check(name="sign-in", status="ok", detail=f"{sign_in_id(settings)}{untried}")
        offered = settings.all_tiers[DEFAULT_TIER].model in found
        lacking = "" if offered else f", but not the default tier {DEFAULT_TIER}; see `agypool models`"
        yield Check(name="models", status="ok" if offered else "warn", detail=f"{len(found)} available{lacking}")


def _inherited(binary: Binary) -> Check:
    """What every job gets from the user's own agy set-up."""
    root, own = agy_home(binary.settings) / ".gemini", binary.global_settings()
    places = (root, root / "config", agy_state(binary.settings))
    paths = [str(place / name) for place in places for name in (*_INSTRUCTIONS, *PROGRAM_CONFIG)]
    permissions = field(own, "permissions", dict)
    found = [f"{kind} {rule}" for kind in ("allow", "ask", "deny") for rule in field(permissions, kind, list)]
    found += [path for path in paths if Path(path).exists()]
    found += [f"{key} in settings.json" for key in ("hooks", "mcpServers") if own.get(key)]
    detail = "jobs inherit these global rules and hooks:" + "".join(f"\n{it}" for it in found)
    return Check(
        name="inherited", status="warn" if found else "ok", detail=detail if found else "no global rules or hooks"
    )


def _workspaces(settings: Settings) -> Check:
    if any(settings.state.is_relative_to(Path(folder).resolve()) for folder in (tempfile.gettempdir(), "/tmp")):
        detail = f"{settings.state} is in the temporary folder, which agy opens to every run. Move AGYPOOL_HOME."
        return Check(name="workspaces", status="warn", detail=detail)
    return Check(name="workspaces", status="ok", detail=f"in {settings.state}, on host {host_id(settings)}")
