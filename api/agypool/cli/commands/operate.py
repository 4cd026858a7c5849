"""Commands on the pool itself."""

import os
from typing import TYPE_CHECKING, Annotated, NoReturn

from cyclopts import Parameter

from agypool.cli.options import COMMON, Common
from agypool.cli.output import say
from agypool.model.errors import AgypoolError, PoolUnavailable

if TYPE_CHECKING:
    from agypool.client.pool import Pool
    from agypool.model.doctor import DoctorCheck

Reserve = Annotated[str | None, Parameter(help="Leave this share of each quota window to you, fleet-wide: 10%, or 0.")]
Port = Annotated[int | None, Parameter(help="Of the console and the API; default 8484, or a free one.")]
UseCredits = Annotated[bool, Parameter(help="Let agy spend purchased AI credits once the quota is gone.")]


def limit(
    running: Annotated[int | None, Parameter(name="N")] = None,
    /,
    *,
    per_minute: int | None = None,
    common: Common = COMMON,
) -> None:
    """Show or change how many jobs run at once, fleet-wide.

    Parameters
    ----------
    running
        The new limit. It holds at once; running jobs finish.
    per_minute
        Also start at most so many a minute; 0 lifts this.
    """
    from agypool.cli import views

    fleet = common.pool().limit(running, per_minute)
    common.show(fleet.model_dump(include={"limit", "per_minute", "running", "paused"}), views.limits(fleet))


def quota(*, reserve: Reserve = None, common: Common = COMMON) -> None:
    """Show what is left of each quota window, and when it resets."""
    from agypool.cli import views

    pool = common.pool()
    pool.refresh_quota()
    found = pool.quota(reserve)
    common.show(found, views.quota(found))


def models(*, common: Common = COMMON) -> None:
    """List the tiers, and the models that this sign-in has."""
    from agypool.cli import views
    from agypool.model.duration import format_duration
    from agypool.model.tier import MODEL_TIMEOUT
    from agypool.settings.loading import require_sign_in

    pool = common.pool(runs_agy=True)
    checkup = pool.examine_agy()
    if failure := checkup.failure:
        raise PoolUnavailable(failure.detail, failure.code)
    require_sign_in(pool.settings)
    offered = checkup.models
    tiers = [
        {"tier": name, "model": it.model, "timeout": format_duration(it.timeout), "available": it.model in offered}
        for name, it in pool.settings.all_tiers.items()
    ]
    rows = [(it["tier"], it["model"], it["timeout"], offered.get(str(it["model"]), "not offered")) for it in tiers]
    rows += [
        ("", slug, format_duration(MODEL_TIMEOUT), label)
        for slug, label in offered.items()
        if all(slug != it["model"] for it in tiers)
    ]
    listed = [{"id": slug, "label": label} for slug, label in offered.items()]
    common.show({"tiers": tiers, "models": listed}, views.table([("tier", "model", "timeout", "name"), *rows]))


def doctor(*, probe: bool = False, common: Common = COMMON) -> int:
    """Check agy, its sign-in and Redis, without a model call.

    Parameters
    ----------
    probe
        Also run one small real job.
    """
    from agypool.cli import views

    pool = common.pool()
    checkup = pool.doctor()
    if probe and not checkup.failure:
        checkup = checkup.replace(checks=[*checkup.checks, _probe(pool)])
    common.show({"ok": not checkup.failure, "checks": checkup.checks}, views.checkup(checkup))
    return 3 if checkup.failure else 0


def prune(*, older_than: str = "30d", common: Common = COMMON) -> None:
    """Erase old jobs and batches, as `forget` does, and stored files that nothing uses.

    Parameters
    ----------
    older_than
        What ended longer ago than this goes. Default 30d; 0 is everything that has ended.
    """
    from agypool.cli import views

    pool = common.pool()
    erased = pool.prune(older_than)
    common.show(erased, views.erased(erased))
    with pool.session() as store:
        counts = store.fleet.counts()
    if ended := sum(count for state, count in counts.items() if state.ended):
        say(f"Kept {ended:,} job(s) that ended since, or whose batch has not ended.")
    if unended := sum(counts.values()) - ended:
        say(f"Kept {unended:,} job(s) that have not ended. To erase those too, `agypool cancel` them first.")


def worker(
    *,
    slots: int | None = None,
    drain: str | None = None,
    reserve: Reserve = None,
    use_credits: UseCredits = False,
    common: Common = COMMON,
) -> NoReturn:
    """Run a worker in the foreground.

    Parameters
    ----------
    slots
        The most jobs that this worker runs at once; default 16. The fleet's limit holds too.
    drain
        After TERM or Ctrl-C, how long running jobs may go on before they are interrupted; default 30s.
    """
    pool = common.pool(runs_agy=True, slots=slots, drain=drain, reserve=reserve, use_credits=use_credits or None)
    command, env = pool.worker_command()
    os.execve(command[0], command, env)


def agy(*arguments: str, common: Common = COMMON) -> NoReturn:
    """Run agy with a worker's environment and sign-in: agypool agy -- mcp list."""
    command, env = common.pool(runs_agy=True).agy_command(arguments)
    os.execve(command[0], command, env)


def up(*, port: Port = None, reserve: Reserve = None, use_credits: UseCredits = False, common: Common = COMMON) -> None:
    """Start the local pool with its console, and keep it running until `down`."""
    pool = common.pool(runs_agy=True, port=port, reserve=reserve, use_credits=use_credits or None)
    address = pool.up()
    link = pool.console_link(address)
    url = pool.session.url.partition("?")[0]
    text = f"The local pool is up.\nConsole  {link}\nAPI      {address}\nRedis    {url}"
    common.show({"up": True, "url": address, "console": link, "redis_url": url}, text)


def down(*, common: Common = COMMON) -> None:
    """End the local pool. Its jobs are kept, and go on at the next `up` or new job."""
    was_up = common.pool().down()
    common.show({"up": False}, "The local pool has ended." if was_up else "The local pool was not running.")


def _probe(pool: "Pool") -> "DoctorCheck":
    from agypool.cli import views
    from agypool.cli.progress import watch_job
    from agypool.model.doctor import DoctorCheck

    small = {"tier": "flash-3.8-lo", "timeout": "3m", "deadline": "4m", "max_attempts": 1, "priority": "high"}
    try:
        with pool.foreground() as foreground:
            handle = pool.submit("Reply with the word OK.", foreground=foreground, **small)
            job = watch_job(handle, pool.settings.time_scale).raise_for_error()
    except AgypoolError as error:
        return DoctorCheck(name="probe", status="fail", detail=error.message, code=error.code)
    return DoctorCheck(
        name="probe",
        status="ok",
        detail=f"answered in {job.attempts[-1].duration_seconds} s, {views.tokens(job.usage)}",
    )
