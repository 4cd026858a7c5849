"""Jobs, batches and the pool as text."""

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
from agypool.model.job import Job, Usage, Waiting
from agypool.model.outcome import State
from agypool.model.quota import QuotaReading
from agypool.reports.overview import GROUP_NAMES, Overview, Spending, will_end

_BAR = 20


def table(rows: Iterable[Sequence[object]], widest: int = 60) -> str:
    lines = ([str(it).replace("\n", " ") for it in row] for row in rows)
    cells = [
        [it if len(it) <= widest else f"{it[: widest // 2]}…{it[1 - widest // 2 :]}" for it in row] for row in lines
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def when(time: datetime) -> str:
    """Local time, and how far off it is."""
    seconds = round((time - now()).total_seconds())
    clock = time.astimezone().strftime("%H:%M:%S" if abs(seconds) < 12 * 3600 else "%a %d %b %H:%M")
    span = format_duration(abs(seconds) if abs(seconds) < 600 else abs(seconds) // 60 * 60)
    return f"{clock} (in {span})" if seconds > 0 else f"{clock} ({span} ago)" if seconds else f"{clock} (now)"


def waiting(why: Waiting | Gate) -> str:
    return f"waiting ({why.reason}){f' until {when(why.until)}' if why.until else ''}: {why.message}"


def tokens(usage: Usage | None) -> str:
    return f"{usage.total_tokens:,} tokens" if usage else "tokens unknown"


def counted(counts: Mapping[str, int] | Iterable[tuple[str, int]]) -> str:
    pairs = counts.items() if isinstance(counts, Mapping) else counts
    return ", ".join(f"{count:,} {name}" for name, count in pairs if count)


def job(it: Job) -> str:
    lines = {
        "job": it.id + (f" (key {it.key})" if it.key else "") + (f" of batch {it.batch}" if it.batch else ""),
        "state": waiting(it.waiting) if it.waiting else it.state,
        "error": it.error and f"{it.error.code}: {it.error.message}",
        "model": it.tier or it.model,
        "attempts": ", ".join(attempt.outcome or "running" for attempt in it.attempts),
        "reused from": it.reused_from,
        "conversation": it.conversation_id,
        "usage": (it.attempts or it.usage) and tokens(it.usage) + " (a share of a pack's)" * it.usage_is_share,
        "denied": ", ".join(dict.fromkeys(denial.action for denial in it.denials)),
        "outputs": it.outputs and f"{len(it.outputs)} files; `agypool export {it.id} -o FOLDER` saves them",
    }
    return _labelled(lines)


def timeline(it: Job) -> Iterator[str]:
    for attempt in it.attempts:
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
    yield waiting(it.waiting) if it.waiting else f"{it.state}: {it.error.code}" if it.error else it.state


def event(it: Event) -> str:
    if it.tool:
        return f"[tool {it.tool.name} {it.tool.target}{f': {it.tool.error}' if it.tool.error else ''}]\n"
    if it.attempt and it.type == "attempt_started":
        return f"[attempt {it.attempt.number}{', resumed' if it.attempt.resumed else ''}]\n"
    if it.attempt:
        return f"\n[{it.attempt.outcome}{f': {it.attempt.message}' if it.attempt.message else ''}]\n"
    return f"[{it.job.state}]\n" if it.job else it.text or ""


def forecast(it: Forecast) -> str:
    cost = f"about {it.tokens:,} tokens" if it.tokens else "tokens unknown"
    resets = {None: "quota not counted (unknown)", 0: "within the quota", 1: "after 1 quota reset"}
    quota = resets.get(it.quota_resets, f"after {it.quota_resets} quota resets")
    return f"{it.jobs:,} to go, {cost}, ends about {when(it.ends_at)}, {quota}"


def batch(it: Batch) -> str:
    commonest = sorted(it.errors.items(), key=lambda pair: -pair[1])[:5]
    budget = f" of a budget of {it.max_tokens:,}" if it.max_tokens else ""
    return _labelled(
        {
            "batch": f"{it.id} {it.name}",
            "state": waiting(it.waiting) if it.waiting else it.state,
            "jobs": f"{it.done:,} of {it.total:,} done: {counted(it.counts.items())}",
            "reused": it.reused,
            "errors": counted(commonest),
            "denied": counted(it.denials),
            "usage": it.usage and tokens(it.usage) + budget,
            "forecast": it.forecast and forecast(it.forecast),
        }
    )


def limits(fleet: Fleet) -> str:
    pace = f", {fleet.per_minute} starts a minute" if fleet.per_minute else ""
    return f"limit {fleet.limit}{pace}; {fleet.running} running" + ("; paused" if fleet.paused else "")


def overview(it: Overview) -> str:
    workers = [f"{w.name} on {w.hostname} ({w.host}), {w.sign_in}, {w.engine_label}" for w in it.fleet.workers]
    head = {
        "pool": limits(it.fleet),
        "workers": "\n".join(workers) or "no worker is running",
        "warnings": "\n".join(it.fleet.warnings),
        "gates": "\n".join(f"{GROUP_NAMES[gate.group]}: {waiting(gate)}" for gate in it.fleet.gates),
        "jobs": counted(it.counts.items()) or "none",
        "failures": counted([*((each.code, each.jobs) for each in it.failures), ("older", it.ungrouped)]),
        "quota": "\n".join(map(reading, it.gauges)),
        "spent": not it.gauged and (it.gauges or it.spending.tokens) and spending(it.spending),
    }
    rows = [
        (b.id, b.name, b.state, f"{b.done:,}/{b.total:,}", f"{b.counts[State.FAILED]:,}", finish(b)) for b in it.batches
    ]
    listed = f"\n\n{table([('batch', 'name', 'state', 'done', 'failed', 'end'), *rows])}" if rows else ""
    return _labelled(head) + listed


def finish(it: Batch) -> str:
    if it.ended_at:
        return when(it.ended_at)
    if it.forecast and will_end(it):
        return f"about {when(it.forecast.ends_at)}"
    return f"unknown ({it.waiting.reason})" if it.waiting else "unknown until a job has run"


def spending(it: Spending) -> str:
    gated = format_duration(round(it.gated_seconds))
    return f"{it.tokens:,} tokens, {it.quota_errors:,} quota errors; gated for {gated} of the last {it.hours:g}h"


def reading(it: QuotaReading) -> str:
    rows = [
        (
            GROUP_NAMES[window.group],
            window.window,
            ("█" * round(window.remaining * _BAR)).ljust(_BAR, "░"),
            f"{window.remaining:4.0%} left",
            f"resets {when(window.resets_at)}" if window.resets_at else "",
        )
        for window in it.windows
    ]
    windows = textwrap.indent(table(rows) if rows else f"unknown: {it.unknown}", "  ")
    return f"{it.sign_in}, read {when(it.read_at)}\n{windows}"


def quota(it: Quota) -> str:
    lines = list(map(reading, it.gauges)) or ["Quota unknown: no worker has read it yet. `agypool up` starts one."]
    lines += [f"{GROUP_NAMES[gate.group]} ({gate.sign_in}): {waiting(gate)}" for gate in it.gates]
    return "\n".join([*lines, *([f"reserve {it.reserve:.0%}"] if it.reserve else [])])


def checkup(it: Checkup) -> str:
    return _labelled(
        {f"{check.status:5}{check.name}{' ' * index}": check.detail for index, check in enumerate(it.checks)}
    )


def erased(it: Erased) -> str:
    return f"Removed {counted(it) or 'nothing'}."


def _labelled(lines: Mapping[str, object]) -> str:
    shown = [(label.rstrip(), str(value)) for label, value in lines.items() if value]
    width = max(len(label) for label, _ in shown) + 2
    return "\n".join(label.ljust(width) + text.replace("\n", "\n" + " " * width) for label, text in shown)
