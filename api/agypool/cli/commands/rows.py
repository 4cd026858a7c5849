"""Defines the commands that correct a batch's rows and measure them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agypool.cli import views
from agypool.cli.options import COMMON, Common
from agypool.cli.output import say
from agypool.model.column_type import as_text
from agypool.model.corrections import Corrections
from agypool.model.score import Score, Unmatched

BatchId = Annotated[str, Parameter(name="ID", help="The id or key of a batch.")]
Sheet = Annotated[str | None, Parameter(help="The workbook's sheet, by name or number.")]
Encoding = Annotated[str | None, Parameter(help="The encoding of a CSV that is not Unicode, such as cp1251.")]
_OVERWRITE_HELP = "Take each cell as it is, also where the row has changed since the export. Use it on a new export."


def correct(
    name: BatchId,
    file: Annotated[Path, Parameter(name="FILE", help="The edited export. To accept a row, set its _status to ok.")],
    /,
    *,
    dry_run: Annotated[bool, Parameter(help="Say what would change, and store nothing.")] = False,
    overwrite: Annotated[bool, Parameter(help=_OVERWRITE_HELP)] = False,
    sheet: Sheet = None,
    encoding: Encoding = None,
    common: Common = COMMON,
) -> None:
    done = common.pool().batch(name).correct(file, dry_run=dry_run, overwrite=overwrite, sheet=sheet, encoding=encoding)
    for note in done.notes:
        say(note)
    common.show(done, "\n\n".join(_corrections(done)))


def score(
    name: BatchId,
    /,
    *,
    truth: Annotated[Path | None, Parameter(help="A table or JSON of the true values, by file name or key.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    common: Common = COMMON,
) -> None:
    found = common.pool().batch(name).score(truth, sheet=sheet, encoding=encoding)
    if found.source == "spot_checks" and not found.ok_rows:
        common.show(found, "No row has had a spot check. Do some in the console, or give --truth FILE.")
    else:
        common.show(found, "\n\n".join(filter(None, _score(found))))


def _corrections(done: Corrections) -> Iterator[str]:
    if done.changes:
        changes = [(it.line, it.field, as_text(it.before), as_text(it.after)) for it in done.changes]
        is_cut = len({it.row for it in done.changes}) < done.corrected
        yield views.table([("line", "field", "was", "now"), *changes], 40) + "\n..." * is_cut
    counts = f"{done.corrected:,} corrected, {done.accepted:,} accepted, {done.unchanged:,} unchanged."
    yield f"{counts} This was a dry run, so nothing was stored." if done.dry_run else counts


def _score(found: Score) -> Iterator[str]:
    fields = [(name, f"{it.right:,} of {it.compared:,}", f"{it.accuracy:.1%}") for name, it in found.fields.items()]
    yield views.table([("field", "right", "accuracy"), *fields]) if fields else ""
    yield "\n".join(_row_counts(found))
    if found.differences:
        cells = [(it.name, it.status, it.field, as_text(it.expected), as_text(it.found)) for it in found.differences]
        more = sum(it.compared - it.right for it in found.fields.values()) - len(cells)
        table = views.table([("row", "status", "field", "truth", "answer"), *cells], 40)
        yield f"{table}\nand {more:,} more" if more else table
    unmatched = {
        "In the truth, and matched with no row": _first(found.truth_without_row),
        "Rows with no truth": _first(found.rows_without_truth),
        "Columns of the truth that are no fields": ", ".join(found.ignored_columns),
        "Fields with no truth": ", ".join(found.fields_without_truth),
    }
    yield "\n".join(f"{title}: {names}" for title, names in unmatched.items() if names)


def _row_counts(found: Score) -> Iterator[str]:
    if found.ok_rows:
        (low, high), drawn = found.interval, " spot-checked" if found.source == "spot_checks" else ""
        yield (
            f"{found.wrong_ok_rows:,} of {found.ok_rows:,}{drawn} ok rows are wrong: {found.error_rate:.1%} "
            f"(95% interval: {low:.1%} to {high:.1%})."
        )
    if found.review_rows:
        yield f"{found.wrong_review_rows:,} of {found.review_rows:,} review rows are wrong."
    if found.unanswered_rows:
        yield f"{found.unanswered_rows:,} row(s) have failed or are pending, and are not counted."
    if found.decided_rows and found.source == "truth":
        yield f"{found.decided_rows:,} row(s) that a person has decided count as the model and the checks left them."


def _first(unmatched: Unmatched) -> str:
    more = unmatched.count - len(unmatched.first[:5])
    return ", ".join(unmatched.first[:5]) + (f" and {more:,} more" if more else "")
