"""Draws one frame of `top`. Every cell is a Text, so that nothing in a name or a message is read as markup."""

import math
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Group
from rich.table import Table
from rich.text import Text

from agypool.cli import views
from agypool.cli.output import plain, worded
from agypool.model.batch import Batch
from agypool.model.outcome import State
from agypool.model.wording import GROUP_NAMES, shorten
from agypool.reports.overview import CAUSES, Overview
from agypool.reports.timeseries import per_minute

Row = Sequence[str | Text]

_COLOURS = {"running": "cyan", "succeeded": "green", "failed": "red", "waiting": "yellow", "paused": "yellow"}
_SPARKS = " ▁▂▃▄▅▆▇█"
_ROOMY = 110
_MOST_NOTICES = 5


def draw(overview: Overview, width: int, height: int, simulated: bool, trouble: str | None) -> Group:
    head = list(_head(overview, width, simulated, trouble))
    roomy = width >= _ROOMY
    sections: dict[str, list[Row]] = {
        "Quota": list(_quota(overview, 20 if roomy else 12)),
        "Batches": [_batch(batch, roomy) for batch in overview.batches] or [["None yet."]],
        "Failures": [
            [_text(f"{failure.jobs:,}", "red"), failure.code, _text(CAUSES.get(failure.code, ""), "dim")]
            for failure in overview.failures
        ],
        "Workers": [[w.name, w.hostname, f"{w.slots} slots", w.engine_label] for w in overview.fleet.workers]
        or [["No worker is running."]],
    }
    if overview.ungrouped:
        sections["Failures"].append([_text(f"{overview.ungrouped:,}", "red"), "older"])
    sections = {title: rows for title, rows in sections.items() if rows}
    shares = _share([len(rows) for rows in sections.values()], height - len(head) - 2 * len(sections))
    parts: list[Text | Table] = [*head]
    for (title, rows), share in zip(sections.items(), shares, strict=True):
        hidden = len(rows) - share + (overview.unlisted if title == "Batches" else 0)
        more = _text(f"  and {hidden} more" if hidden else "", "dim")
        parts += [Text(), Text.assemble((title, "bold"), more), _table(rows[:share], width)]
    return Group(*parts)


def _head(overview: Overview, width: int, simulated: bool, trouble: str | None) -> Iterator[Text]:
    fleet = overview.fleet
    mark = (" SIMULATED ", "black on yellow") if simulated else ""
    clock = f" {fleet.at.astimezone():%H:%M:%S}  {views.limits(fleet)}  "
    yield _line(Text.assemble(("agypool ", "bold"), mark, clock, ("q leaves", "dim")))
    counts = [_text(f"{n:,} {state}", _COLOURS.get(state, "")) for state, n in overview.counts.items() if n]
    yield _line(Text("  ").join(counts) or Text("No jobs yet."))
    if overview.history:
        minutes = math.ceil((overview.history[-1].at - overview.history[0].at).total_seconds() / 60)
        rates = per_minute(overview.history, "succeeded", max(min(minutes, width - 48), 1))
        sparks = "".join(_SPARKS[math.ceil(rate / (max(rates) or 1) * (len(_SPARKS) - 1))] for rate in rates)
        yield _line(Text.assemble((f"last {minutes}m ", "dim"), (sparks, "green"), f" {rates[-1]:,.1f} a minute now"))
    if trouble:
        yield _line(_text(f"Not up to date: {trouble}", "bold red"))
    notices = [_text(views.hold(hold), "red" if hold.cause.is_fault else "yellow") for hold in overview.holds]
    exports = [_text(f"Export failed: {text}", "red") for text in views.failed_exports(overview.batches)]
    yield from map(_line, [*notices[:_MOST_NOTICES], *exports[:_MOST_NOTICES]])


def _quota(overview: Overview, bar: int) -> Iterator[Row]:
    for reading in overview.gauges:
        whose = f"{reading.sign_in} " if len(overview.gauges) > 1 else ""
        if not reading.windows:
            yield [f"{whose}{reading.unknown or 'No reading.'}"]
        for window in reading.windows:
            colour = "red" if window.remaining < 0.1 else "yellow" if window.remaining < 0.25 else "green"
            resets = _text(f"resets {views.when(window.resets_at)}" if window.resets_at else "", "dim")
            name = f"{whose}{GROUP_NAMES[window.group]} {window.window}"
            yield [name, _bar([(window.remaining, colour)], bar), f"{window.remaining:4.0%}", resets]
    if not overview.gauges:
        yield ["No worker has read the quota yet."]
    elif not overview.gauged:
        yield [views.spending(overview.spending)]


def _batch(batch: Batch, roomy: bool) -> Row:
    failed, total = batch.counts[State.FAILED], batch.total or 1
    shares = [(batch.counts[State.SUCCEEDED] / total, "green"), (failed / total, "red")]
    name = _text(shorten(batch.name or ("" if roomy else batch.id), 24 if roomy else 16))
    return [
        *([_text(batch.id, "dim")] if roomy else []),
        name,
        _text(batch.shown_state, _COLOURS.get(batch.state, "dim")),
        *([_bar(shares, 12)] if roomy else []),
        f"{batch.completed:,}/{batch.total:,}",
        _text(f"{failed:,} failed" if failed else "", "red"),
        views.end_time(batch),
    ]


def _bar(shares: Iterable[tuple[float, str]], width: int) -> Text:
    bar, reached = Text(), 0.0
    for share, colour in shares:
        reached += share
        bar.append("━" * (round(reached * width) - len(bar)), colour)
    return bar.append("─" * (width - len(bar)), "dim")


def _share(wanted: Sequence[int], lines: int) -> list[int]:
    """Deal the lines out in turn, so that a long section never hides the others."""
    given = [1] * len(wanted)
    while sum(given) < min(lines, sum(wanted)):
        given[min((at for at, count in enumerate(given) if count < wanted[at]), key=given.__getitem__)] += 1
    return given


def _table(rows: Sequence[Row], width: int) -> Table:
    table = Table.grid(padding=(0, 2))
    cells = [[_line(cell if isinstance(cell, Text) else _text(cell)) for cell in row] for row in rows]
    # Only the last column gives way on a narrow screen.
    for _ in range(max(map(len, cells)) - 1):
        table.add_column(no_wrap=True, max_width=width // 2)
    for row in cells:
        table.add_row(*row)
    return table


def _text(text: str, style: str = "") -> Text:
    return Text(" ".join(plain(worded(text)).splitlines()).replace("\t", " "), style)


def _line(text: Text) -> Text:
    text.no_wrap, text.overflow = True, "ellipsis"
    return text
