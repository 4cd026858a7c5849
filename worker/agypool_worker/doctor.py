"""What `agypool doctor` and `agypool models` need to know of the engine. No model is called."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from agypool.model.doctor import Checkup, DoctorCheck
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.model.outcome import Outcome
from agypool.model.tier import DEFAULT_TIER
from agypool.settings import Settings
from agypool.system.agy_home import host_id, sign_in_id
from agypool.system.logs import redactor
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.choice import make_engine


def examine(settings: Settings) -> Checkup:
    redact = redactor(settings)
    try:
        engine = make_engine(settings, {})
    except AgypoolError as error:
        name = "sign-in" if isinstance(error, InvalidInput) else "sdk" if settings.engine == "sdk" else "agy"
        return Checkup(checks=[DoctorCheck(name=name, status="fail", detail=redact(error.message), code=error.code)])
    found = engine.list_models() if settings.auth else {}
    checks = [check.replace(detail=redact(check.detail)) for check in engine.checks()]
    checks += [DoctorCheck(name="agent", status="warn", detail=warning) for warning in engine.warnings()]
    checks += [*_account(settings, found), _workspaces(settings)]
    return Checkup(checks=checks, models={} if isinstance(found, Cause) else found)


def _account(settings: Settings, found: dict[str, str] | Cause) -> Iterator[DoctorCheck]:
    if isinstance(found, Cause):
        renew = " Run `agy` to sign in." if settings.auth == "login" else " Renew the key or the credentials."
        advice = renew if found.outcome is Outcome.AUTH else ""
        detail = f"{redactor(settings)(found.message).rstrip('.')}.{advice}"
        name = "sign-in" if found.outcome in (Outcome.AUTH, Outcome.ACCOUNT_BLOCKED) else "models"
        detail = detail if name == "sign-in" else f"The model list cannot be fetched. {detail}"
        yield DoctorCheck(name=name, status="fail", detail=detail, code=found.outcome or "AGY_UNAVAILABLE")
    elif settings.auth:
        tried = settings.auth != "api-key" or (settings.engine == "sdk" and found)
        untried = "" if tried else "; only --probe shows that Google accepts the key"
        yield DoctorCheck(name="sign-in", status="ok", detail=f"{sign_in_id(settings)}{untried}")
        if not found and settings.auth == "api-key":
            yield DoctorCheck(
                name="models", status="warn", detail="the server has no model list; is its address right?"
            )
            return
        if not found:
            yield DoctorCheck(
                name="models", status="ok", detail="not listed for this sign-in, so none is refused ahead"
            )
            return
        offered = settings.all_tiers[DEFAULT_TIER].model in found
        lacking = "" if offered else f", but not the default tier {DEFAULT_TIER}; see `agypool models`"
        yield DoctorCheck(name="models", status="ok" if offered else "warn", detail=f"{len(found)} available{lacking}")


def _workspaces(settings: Settings) -> DoctorCheck:
    if settings.engine == "cli" and any(
        settings.state.is_relative_to(Path(folder).resolve()) for folder in (tempfile.gettempdir(), "/tmp")
    ):
        detail = f"{settings.state} is in the temporary folder, which agy opens to every run. Move AGYPOOL_HOME."
        return DoctorCheck(name="workspaces", status="warn", detail=detail)
    return DoctorCheck(name="workspaces", status="ok", detail=f"in {settings.state}, on host {host_id(settings)}")
