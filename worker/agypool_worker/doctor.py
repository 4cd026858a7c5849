"""The engine's checks for `agypool doctor` and its model list for `agypool models`. No model is called."""

import tempfile
from pathlib import Path

from agypool.model.doctor import Checkup, DoctorCheck
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.model.outcome import Outcome
from agypool.model.tier import DEFAULT_TIER
from agypool.settings import Settings
from agypool.system.engines import host_id, sign_in_id
from agypool.system.logs import redactor
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.factory import make_engine


def examine(settings: Settings) -> Checkup:
    redact = redactor(settings)
    try:
        engine = make_engine(settings, {})
    except AgypoolError as error:
        program = "sdk" if settings.engine == "sdk" else "agy"
        name = "sign-in" if isinstance(error, InvalidInput) else program
        return Checkup(checks=[DoctorCheck(name=name, status="fail", detail=redact(error.message), code=error.code)])
    found = engine.list_models() if settings.auth else {}
    checks = [check.replace(detail=redact(check.detail)) for check in engine.checks()]
    checks += [DoctorCheck(name="agent", status="warn", detail=warning) for warning in engine.warnings()]
    if isinstance(found, Cause):
        return Checkup(checks=[*checks, _failed_listing(settings, found), _workspaces(settings)], models={})
    if settings.auth:
        checks += [_sign_in(settings, found), _models(settings, found)]
    return Checkup(checks=[*checks, _workspaces(settings)], models=found)


def _failed_listing(settings: Settings, cause: Cause) -> DoctorCheck:
    name, detail = "sign-in", f"{redactor(settings)(cause.message).rstrip('.')}."
    if cause.outcome is Outcome.AUTH:
        detail += " Run `agy` to sign in." if settings.auth == "login" else " Renew the key or the credentials."
    elif cause.outcome is not Outcome.ACCOUNT_BLOCKED:
        name, detail = "models", f"The model list cannot be fetched. {detail}"
    return DoctorCheck(name=name, status="fail", detail=detail, code=cause.outcome or "AGY_UNAVAILABLE")


def _sign_in(settings: Settings, models: dict[str, str]) -> DoctorCheck:
    tried = settings.auth != "api-key" or (settings.engine == "sdk" and models)
    caveat = "" if tried else "; only --probe shows that Google accepts the key"
    return DoctorCheck(name="sign-in", status="ok", detail=f"{sign_in_id(settings)}{caveat}")


def _models(settings: Settings, models: dict[str, str]) -> DoctorCheck:
    if not models and settings.auth == "api-key":
        return DoctorCheck(name="models", status="warn", detail="the server has no model list; is its address right?")
    if not models:
        return DoctorCheck(name="models", status="ok", detail="not listed for this sign-in, so none is refused ahead")
    offered = settings.all_tiers[DEFAULT_TIER].model in models
    lacking = "" if offered else f", but not the default tier {DEFAULT_TIER}; see `agypool models`"
    return DoctorCheck(name="models", status="ok" if offered else "warn", detail=f"{len(models)} available{lacking}")


def _workspaces(settings: Settings) -> DoctorCheck:
    temporary = (Path(folder).resolve() for folder in (tempfile.gettempdir(), "/tmp"))
    if settings.engine == "cli" and any(map(settings.state.is_relative_to, temporary)):
        detail = f"{settings.state} is in the temporary folder, which agy opens to every run. Move AGYPOOL_HOME."
        return DoctorCheck(name="workspaces", status="warn", detail=detail)
    return DoctorCheck(name="workspaces", status="ok", detail=f"in {settings.state}, on host {host_id(settings)}")
