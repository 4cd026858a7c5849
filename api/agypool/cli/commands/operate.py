"""Defines the commands on the pool itself."""

import os
from typing import Annotated, NoReturn

from cyclopts import Parameter

from agypool.cli import views
from agypool.cli.options import COMMON, Common
from agypool.cli.output import say
from agypool.cli.progress import watch_job
from agypool.client.admin import Admin
from agypool.client.foreground import Foreground
from agypool.client.pool import Pool
from agypool.client.session import Session
from agypool.client.submitter import Submitter
from agypool.model.doctor import DoctorCheck
from agypool.model.duration import format_duration
from agypool.model.errors import AgypoolError, PoolUnavailable
from agypool.model.tier import MODEL_TIMEOUT
from agypool.settings.loading import require_sign_in

Reserve = Annotated[str | None, Parameter(help="Leave this share of each quota window to you, fleet-wide: 10%, or 0.")]
Port = Annotated[int | None, Parameter(help="Of the console and the API; default 8484, or a free one.")]
UseCredits = Annotated[bool, Parameter(help="Let agy spend purchased AI credits once the quota is gone.")]
Slots = Annotated[int | None, Parameter(help="The most jobs at once here; default 16. The fleet's limit holds too.")]
Drain = Annotated[str | None, Parameter(help="After TERM or Ctrl-C, how long running jobs get to end; default 30s.")]
Age = Annotated[str, Parameter(help="Forget what ended longer ago than this. Default 30d; 0 is all that ended.")]


def limit(
    running: Annotated[int | None, Parameter(name="N", help="The new limit. Running jobs finish.")] = None,
    /,
    *,
    per_minute: Annotated[int | None, Parameter(help="Also start at most so many a minute; 0 lifts this.")] = None,
    common: Common = COMMON,
) -> None:
    fleet = common.pool().limit(running, per_minute)
    common.show(fleet.model_dump(include={"limit", "per_minute", "running", "paused"}), views.limits(fleet))


def quota(*, reserve: Reserve = None, common: Common = COMMON) -> None:
    session = common.session()
    Admin(session).refresh_quota()
    found = Pool(session).quota(reserve)
    common.show(found, views.quota(found))


def models(*, common: Common = COMMON) -> None:
    session = common.session(runs_agy=True)
    checkup = Admin(session).examine_agy()
    if failure := checkup.failure:
        raise PoolUnavailable(failure.detail, failure.code)
    require_sign_in(session.settings)
    offered, tiers, rows = checkup.models, [], []
    for name, tier in session.settings.all_tiers.items():
        timeout = format_duration(tier.timeout)
        tiers.append({"tier": name, "model": tier.model, "timeout": timeout, "available": tier.model in offered})
        rows.append((name, tier.model, timeout, offered.get(tier.model, "not offered")))
    tiered = {tier["model"] for tier in tiers}
    rows += [("", slug, format_duration(MODEL_TIMEOUT), label) for slug, label in offered.items() if slug not in tiered]
    listed = [{"id": slug, "label": label} for slug, label in offered.items()]
    common.show({"tiers": tiers, "models": listed}, views.table([("tier", "model", "timeout", "name"), *rows]))


def doctor(*, probe: Annotated[bool, Parameter(help="Also run one real job.")] = False, common: Common = COMMON) -> int:
    session = common.session()
    checkup = Admin(session).doctor()
    if probe and not checkup.failure:
        checkup = checkup.replace(checks=[*checkup.checks, _probe(session)])
    common.show({"ok": not checkup.failure, "checks": checkup.checks}, views.checkup(checkup))
    return 3 if checkup.failure else 0


def prune(*, older_than: Age = "30d", common: Common = COMMON) -> None:
    pool = common.pool()
    erased = pool.prune(older_than)
    common.show(erased, views.erased(erased))
    counts = pool.overview(batches=1, hours=0).counts
    if ended := sum(count for state, count in counts.items() if state.ended):
        say(f"Kept {ended:,} job(s) that ended since, or whose batch has not ended.")
    if unended := sum(counts.values()) - ended:
        say(f"Kept {unended:,} job(s) that have not ended. To erase those too, `agypool cancel` them first.")


def worker(
    *,
    slots: Slots = None,
    drain: Drain = None,
    reserve: Reserve = None,
    use_credits: UseCredits = False,
    common: Common = COMMON,
) -> NoReturn:
    session = common.session(runs_agy=True, slots=slots, drain=drain, reserve=reserve, use_credits=use_credits or None)
    command, env = Admin(session).worker_command()
    os.execve(command[0], command, env)


def agy(*arguments: str, common: Common = COMMON) -> NoReturn:
    command, env = Admin(common.session(runs_agy=True)).agy_command(arguments)
    os.execve(command[0], command, env)


def up(*, port: Port = None, reserve: Reserve = None, use_credits: UseCredits = False, common: Common = COMMON) -> None:
    session = common.session(runs_agy=True, port=port, reserve=reserve, use_credits=use_credits or None)
    address = Admin(session).up()
    link, url = Admin(session).console_link(address), session.url.partition("?")[0]
    text = f"The local pool is up.\nConsole  {link}\nAPI      {address}\nRedis    {url}"
    common.show({"up": True, "url": address, "console": link, "redis_url": url}, text)


def down(*, common: Common = COMMON) -> None:
    was_up = Admin(common.session()).down()
    common.show({"up": False}, "The local pool has ended." if was_up else "The local pool was not running.")


def _probe(session: Session) -> DoctorCheck:
    small = {"tier": "flash-3.8-lo", "timeout": "3m", "deadline": "4m", "max_attempts": 1, "priority": "high"}
    try:
        with Foreground(session) as foreground:
            job_id = Submitter(session, foreground).submit("Reply with the word OK.", small)
            job = watch_job(session, job_id).raise_for_error()
    except AgypoolError as error:
        return DoctorCheck(name="probe", status="fail", detail=error.message, code=error.code)
    detail = f"answered in {job.attempts[-1].duration_seconds} s, {views.tokens(job.usage)}"
    return DoctorCheck(name="probe", status="ok", detail=detail)
