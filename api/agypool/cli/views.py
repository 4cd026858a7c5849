"""Shows jobs, batches and the pool as text."""

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime

from agypool.client.admin import Quota
from agypool.model.base import now
from agypool.model.batch import Batch, Forecast
from agypool.model.deletion import Erased
from agypool.model.doctor import Checkup
from agypool.model.duration import format_duration
from agypool.model.event import Event
from agypool.model.fleet import Fleet, Gate
from agypool.model.holds import Hold
from agypool.model.job import Job, Usage, Waiting
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading
from agypool.model.wording import GROUP_NAMES, shorten
from agypool.reports.overview import Overview, Spending
lazy from agypool.submit.estimate import Estimate

_BAR = 20


def table(rows: Iterable[Sequence[object]], widest: int = 60) -> str:
    cells = [[shorten(str(value).replace("\n", " "), widest) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in cells)


def when(time: datetime) -> str:
    """Show a time on the local clock, and how far off it is."""
    seconds = round((time - now()).total_seconds())
    clock = time.astimezone().strftime("%H:%M:%S" if abs(seconds) < 12 * 3600 else "%a %d %b %H:%M")
    span = format_duration(abs(seconds) if abs(seconds) < 600 else abs(seconds) // 60 * 60)
    if not seconds:
        return f"{clock} (now)"
    return f"{clock} (in {span})" if seconds > 0 else f"{clock} ({span} ago)"


def waiting(why: Waiting | Gate) -> str:
    return f"waiting ({why.reason}){f' until {when(why.until)}' if why.until else ''}: {why.message}"


def hold(hold: Hold) -> str:
    jobs = f", {hold.jobs:,} job(s)" if hold.jobs else ""
    time = hold.until or hold.next_try
    until = f", {'until' if hold.until else 'next try'} {when(time)}" if time else ""
    return f"{hold.title}{jobs}{until}: {hold.message}"


def failed_exports(batches: Iterable[Batch]) -> list[str]:
    return [error for batch in batches for error in batch.export_errors.values()]


def resumed(overview: Overview) -> str:
    """Say that the pool's pause is over, and what still holds its work."""
    still = [f"Still held: {hold(each)}" for each in overview.holds if not each.cause.is_brief]
    return "\n".join(["Resumed the pool.", *still])


def tokens(usage: Usage | None) -> str:
    return f"{usage.total_tokens:,} tokens" if usage else "tokens unknown"


def counted(counts: Mapping[str, int] | Iterable[tuple[str, int]]) -> str:
    pairs = counts.items() if isinstance(counts, Mapping) else counts
    return ", ".join(f"{count:,} {name}" for name, count in pairs if count)


def denied(job: Job) -> str:
    return ", ".join(dict.fromkeys(denial.action for denial in job.denials))


def job(job: Job) -> str:
    share = " (a share of a pack's)" if job.usage_is_share else ""
    unfinished = "running" if job.state is State.RUNNING else "lost with its worker"
    lines = {
        "job": job.id + (f" (key {job.key})" if job.key else "") + (f" of batch {job.batch}" if job.batch else ""),
        "state": waiting(job.waiting) if job.waiting else job.state,
        "error": job.error and f"{job.error.code}: {job.error.message}",
        "model": job.tier or job.model,
        "attempts": ", ".join(attempt.outcome or unfinished for attempt in job.attempts),
        "reused from": job.reused_from,
        "conversation": job.conversation_id,
        "usage": (job.attempts or job.usage) and tokens(job.usage) + share,
        "denied": denied(job),
        "outputs": job.outputs and f"{len(job.outputs)} files; `agypool export {job.id} -o FOLDER` saves them",
    }
    return _labelled(lines.items())


def timeline(job: Job) -> Iterator[str]:
    for attempt in job.attempts:
        how = f"{'resumed' if attempt.resumed else 'started'} with timeout {format_duration(attempt.timeout_seconds)}"
        where = f"{attempt.worker} ({attempt.engine})"
        yield f"attempt {attempt.number} at {attempt.started_at.astimezone():%F %T}: {how}, on {where}"
        if attempt.conversation_id:
            yield f"  conversation {attempt.conversation_id}"
        for call in attempt.tool_calls:
            yield f"  tool {call.name} {call.target}" + (f": {call.error}" if call.error else "")
        for label, text in (("stderr", attempt.stderr_tail), ("partial", attempt.partial_response)):
            if text:
                yield textwrap.indent(text.strip(), f"  {label}: ")
        if attempt.outcome:
            spent = f"{format_duration(attempt.duration_seconds or 0)}, {tokens(attempt.usage)}"
            yield f"  {attempt.outcome} after {spent}" + (f": {attempt.message}" if attempt.message else "")
    yield waiting(job.waiting) if job.waiting else f"{job.state}: {job.error.code}" if job.error else job.state


def event(event: Event) -> str:
    if event.tool:
        return f"[tool {event.tool.name} {event.tool.target}{f': {event.tool.error}' if event.tool.error else ''}]\n"
    if event.attempt and event.type == "attempt_started":
        return f"[attempt {event.attempt.number}{', resumed' if event.attempt.resumed else ''}]\n"
    if event.attempt:
        return f"\n[{event.attempt.outcome}{f': {event.attempt.message}' if event.attempt.message else ''}]\n"
    return f"[{event.job.state}]\n" if event.job else event.text or ""


def forecast(forecast: Forecast, may_end_later: bool = False) -> str:
    cost = f"about {forecast.tokens:,} tokens" if forecast.tokens else "tokens unknown"
    resets = {None: "quota not counted (unknown)", 0: "within the quota", 1: "after 1 quota reset"}
    quota = resets.get(forecast.quota_resets, f"after {forecast.quota_resets} quota resets")
    ends = f"ends {'not before' if may_end_later else 'about'} {when(forecast.ends_at)}"
    return f"{forecast.jobs:,} to go, {cost}, {ends}, {quota}"


def batch(batch: Batch) -> str:
    commonest = sorted(batch.errors.items(), key=lambda pair: -pair[1])[:5]
    budget = f" of a budget of {batch.max_tokens:,}" if batch.max_tokens else ""
    to_go = f"; about {batch.tokens_to_go:,} to go" if batch.tokens_to_go and not batch.forecast else ""
    lines = {
        "batch": f"{batch.id} {batch.name}",
        "state": batch.shown_state,
        "held": "\n".join(map(hold, batch.holds)),
        "jobs": f"{batch.completed:,} of {batch.total:,} done: {counted(batch.counts.items())}",
        "rows": counted([*batch.rows.items(), ("unchecked", batch.unchecked), ("reviewed", batch.reviewed)]),
        "checks": batch.checking and f"{batch.checking:,} row(s) to go",
        "reused": batch.reused,
        "errors": counted(commonest),
        "denied": counted(batch.denials),
        "usage": batch.usage and tokens(batch.usage) + budget + to_go,
        "forecast": batch.forecast and forecast(batch.forecast, batch.may_end_later),
        "export": "\n".join(failed_exports([batch])),
    }
    return _labelled(lines.items())


def review_advice(batch: Batch) -> list[str]:
    """Say what to do about the rows that cannot be trusted yet."""
    doubtful = (
        f"Review them in the console (`agypool up`), or edit the table and run `agypool correct {batch.id} FILE`."
    )
    unchecked = (
        "An unchecked row is a scan with no text to check against. With agypool[ocr] installed, scans are checked."
    )
    return [advice for advice, count in ((doubtful, batch.rows["review"]), (unchecked, batch.unchecked)) if count]


def estimate(cost: Estimate) -> str:
    partly = f" ({cost.partly_reused:,} for some of their fields)" if cost.partly_reused else ""
    failed = f", {cost.failed:,} that cannot run" if cost.failed else ""
    basis = "the last run of this command" if cost.is_measured else "the inputs' sizes; --sample measures it"
    expected = f"About {cost.tokens:,} tokens, going by {basis}." if cost.new else "It costs no tokens."
    if cost.tokens_per_escalation:
        more = f"Each doubtful row that --escalate has yet to read costs about {cost.tokens_per_escalation:,} tokens."
        expected = f"{expected} {more}" if cost.new else more
    return f"Rows: {cost.new:,} new{partly}, {cost.reused:,} reused{failed}. {expected}"


def limits(fleet: Fleet) -> str:
    pace = f", {fleet.per_minute} starts a minute" if fleet.per_minute else ""
    return f"limit {fleet.limit}{pace}; {fleet.running} running" + ("; paused" if fleet.paused else "")


def overview(overview: Overview) -> str:
    fleet = overview.fleet
    workers = [f"{w.name} on {w.hostname} ({w.host}), {w.sign_in}, {w.engine_label}" for w in fleet.workers]
    head = {
        "pool": limits(fleet),
        "workers": "\n".join(workers) or "no worker is running",
        "warnings": "\n".join(fleet.warnings),
        "held": "\n".join(map(hold, overview.holds)),
        "exports": "\n".join(failed_exports(overview.batches)),
        "jobs": counted(overview.counts.items()) or "none",
        "failures": counted([*((each.code, each.jobs) for each in overview.failures), ("older", overview.ungrouped)]),
        "quota": "\n".join(map(reading, overview.gauges)),
        "spent": not overview.gauged and (overview.gauges or overview.spending.tokens) and spending(overview.spending),
    }
    rows = list(map(_batch_row, overview.batches))
    listed = f"\n\n{table([('batch', 'name', 'state', 'done', 'failed', 'end'), *rows])}" if rows else ""
    more = f"\nand {overview.unlisted:,} more that have not ended" if overview.unlisted else ""
    return _labelled(head.items()) + listed + more


def _batch_row(batch: Batch) -> tuple[str, ...]:
    done, failed = f"{batch.completed:,}/{batch.total:,}", f"{batch.counts[State.FAILED]:,}"
    return batch.id, batch.name, batch.shown_state, done, failed, end_time(batch)


def end_time(batch: Batch) -> str:
    if batch.ended_at:
        return when(batch.ended_at)
    if batch.forecast:
        return f"{'not before' if batch.may_end_later else 'about'} {when(batch.forecast.ends_at)}"
    why = batch.obstacle or next(iter(batch.holds), None)
    return f"unknown ({why.cause.heading.lower()})" if why else "unknown until a job has run"


def spending(spending: Spending) -> str:
    gated = f"gated for {format_duration(round(spending.gated_seconds))} of the last {spending.hours:g}h"
    return f"{spending.tokens:,} tokens, {spending.quota_errors:,} quota errors; {gated}"


def reading(reading: QuotaReading) -> str:
    rows = [
        (
            GROUP_NAMES[window.group],
            window.window,
            ("█" * round(window.remaining * _BAR)).ljust(_BAR, "░"),
            f"{window.remaining:4.0%} left",
            f"resets {when(window.resets_at)}" if window.resets_at else "",
        )
        for window in reading.windows
    ]
    windows = textwrap.indent(table(rows) if rows else f"unknown: {reading.unknown}", "  ")
    return f"{reading.sign_in}, read {when(reading.read_at)}\n{windows}"


def quota(quota: Quota) -> str:
    lines = list(map(reading, quota.gauges)) or ["Quota unknown: no worker has read it yet. `agypool up` starts one."]
    lines += [f"{GROUP_NAMES[gate.group]} ({gate.sign_in}): {waiting(gate)}" for gate in quota.gates]
    return "\n".join([*lines, *([f"reserve {quota.reserve:.0%}"] if quota.reserve else [])])


def checkup(checkup: Checkup) -> str:
    return _labelled((f"{check.status:5}{check.name}", check.detail) for check in checkup.checks)


def erased(erased: Erased) -> str:
    return f"Removed {counted(erased) or 'nothing'}."


def _labelled(lines: Iterable[tuple[str, object]]) -> str:
    shown = [(label, str(value)) for label, value in lines if value]
    width = max(len(label) for label, _ in shown) + 2
    return "\n".join(label.ljust(width) + text.replace("\n", "\n" + " " * width) for label, text in shown)
