"""`extract` and `batch`: many jobs, one table."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from agypool.cli.options import COMMON, SHARED_OPTIONS, Common, Output, SharedOptions, Text
from agypool.cli.output import print_json, print_text, say
from agypool.model.errors import InvalidInput, PoolUnavailable

if TYPE_CHECKING:
    from agypool.client.batch_handle import BatchHandle
    from agypool.client.foreground import Foreground
    from agypool.client.pool import Pool
    from agypool.model.batch import Batch, Comparison, ExportTarget
    from agypool.submit.batch import Submission
    from agypool.submit.extraction import Extraction


@Parameter(name="*", group=Group("Batch options", sort_key=0))
@dataclass(frozen=True, kw_only=True)
class BatchFlags:
    output: Output = None
    """The table to write: .csv, .tsv, .jsonl or .xlsx."""
    explode: str | None = None
    """Write a row for each item of this list field."""
    details: bool = False
    """Add each row's job id, tokens and attempts."""
    detach: bool = False
    """Print the batch's id and leave it running."""
    dry_run: bool = False
    """Check everything and queue nothing."""
    fresh: bool = False
    """Start anew, and reuse nothing from earlier runs."""
    max_tokens: int | None = None
    """Pause when the batch has used so many tokens."""
    key: Text = None
    """Your id for the batch, by which other commands find it."""


_BATCH_FLAGS = BatchFlags()


def extract(
    *paths: Annotated[str, Parameter(required=True)],
    fields: str | None = None,
    prompt: Text = None,
    pages: int | None = None,
    check: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    verify: list[str] | None = None,
    sample: int | None = None,
    read: str = "file",
    pack: int = 1,
    compare: bool = False,
    how: BatchFlags = _BATCH_FLAGS,
    options: SharedOptions = SHARED_OPTIONS,
    common: Common = COMMON,
) -> int:
    """Turn documents into a table, one row each.

    Parameters
    ----------
    paths
        PDFs, images and text files; folders; glob patterns.
    fields
        Name, optional type and optional hint: 'vendor, date date, total float: amount due, items[name, qty int]'.
    prompt
        More instructions. Without --fields or --schema, and with a folder as -o: one text file per document.
    pages
        Split PDFs into parts of so many pages.
    check
        Mark a row for review unless this holds: 'abs(net + tax - total) < 0.02'. Repeatable.
    verify
        Mark a row for review unless these fields' values occur in the document's own text: number,total.
    sample
        Do only so many documents, and forecast the rest. The full run reuses them.
    read
        How PDFs reach the model: file, or text for their text layer, which saves a model call and loses the layout.
    pack
        Put up to so many small texts in one run. A document without a sound answer is then redone by itself.
    compare
        With --sample: read it as files and as text (packed, with --pack), and show agreement, tokens and time.
    """
    from agypool.submit.extract_request import Request

    given, outputs = options.given(), [how.output] if how.output else []
    schema = given.pop("schema", None)
    plain = {"prompt": prompt, "pages": pages, "sample": sample, "read": read, "compare": compare, "pack": pack}
    request = Request.of(paths, schema, fields=fields, check=check, verify=verify, exclude=outputs, **plain)
    if not (how.output or sample is not None or how.detach or how.dry_run):
        raise InvalidInput("Say where the result goes, such as -o out.csv.")
    if sample and how.detach:
        raise InvalidInput("--sample shows its results at once, so it cannot be detached.")
    _spare(how.output, paths)
    pool = common.pool(runs_agy=not how.dry_run)
    with pool.read_documents(request, given) as extraction:
        if sample and not how.dry_run:
            return _sample(pool, extraction, how, common)
        return _run(pool, extraction.submission(), how, common)


def batch(
    path: Path,
    /,
    *,
    prompt: Text = None,
    how: BatchFlags = _BATCH_FLAGS,
    options: SharedOptions = SHARED_OPTIONS,
    common: Common = COMMON,
) -> int:
    """Run one job for each row of a file.

    Parameters
    ----------
    path
        JSONL, CSV, TSV or XLSX. Columns named like job options (prompt, key, tier, ...) replace them for their row.
    prompt
        A template, such as 'Summarise {title}', to be filled from each row's columns.
    """
    _spare(how.output, [path])
    pool = common.pool(runs_agy=not how.dry_run)
    return _run(pool, pool.read_rows(path, prompt, options.given()), how, common)


def _spare(output: Path | None, inputs: "tuple[str, ...] | list[Path]") -> None:
    if output and os.path.realpath(output) in map(os.path.realpath, inputs):
        raise InvalidInput(f"-o {output} is also an input, and would overwrite it. Choose another name.")


def _run(pool: "Pool", submission: "Submission", how: BatchFlags, common: Common) -> int:
    for note in submission.notes:
        say(note)
    if how.dry_run:
        return _dry_run(submission, how, common)
    if how.detach:
        handle = _start(pool, submission, how)
        if how.output and not pool.session.local:
            say(f"Only the local pool writes -o by itself. Later, run: agypool export {handle.id} -o {how.output}")
        common.show({"id": handle.id}, handle.id)
        return 0
    handle, ended = _attend(pool, submission, how)
    if not how.output and not common.json:
        for row in handle.rows(how.explode, how.details):
            print_json(row, indent=0)
    statuses = _finish(handle, ended, how)
    if common.json:
        print_json(ended.model_dump(mode="json") | {"rows": statuses, "output": how.output and str(how.output)})
    return exit_status(ended)


def _sample(pool: "Pool", extraction: "Extraction", how: BatchFlags, common: Common) -> int:
    from agypool.cli import views
    from agypool.model.batch import budget_share

    (read, submission), *others = submissions = extraction.submissions().items()
    how = replace(how, max_tokens=budget_share(how.max_tokens, len(submissions)))
    for note in dict.fromkeys(note for _, it in submissions for note in it.notes):
        say(note)
    # What the sample takes of the quota shows between two readings.
    with pool.session(work=True):
        pool.refresh_quota()
    handle, ended = _attend(pool, submission, how)
    pool.refresh_quota()
    rows, status = list(handle.rows(how.explode, details=True)), exit_status(ended)
    forecast = handle.forecast(max(extraction.readable - ended.total, 0))
    _finish(handle, ended, how)
    for other_read, other in others:
        rival, rival_ended = _attend(pool, other, replace(how, output=None, key=None))
        handle.ways, status = {read: handle, other_read: rival}, max(status, exit_status(rival_ended))
    comparison = handle.comparison() if others else None
    if common.json:
        print_json({"id": handle.id, "rows": rows, "forecast": forecast, "comparison": comparison})
        return status
    columns = [column for column in rows[0] if column not in ("_job", "_attempts")]
    print_text(views.table([columns, *(["" if row[it] is None else row[it] for it in columns] for row in rows)], 40))
    if ended.ran and ended.usage:
        print_text(f"\n{ended.usage.total_tokens // ended.ran:,} tokens per document")
    if forecast:
        print_text(f"Forecast: {views.forecast(forecast)}")
    if comparison:
        print_text(f"\n{_compared(comparison)}")
    return status


def _compared(it: "Comparison") -> str:
    from agypool.cli.views import table

    costs = [
        (
            f"--read {read}",
            f"{way.answered} of {way.answered + way.unanswered}",
            "unknown" if way.tokens_per_document is None else f"{way.tokens_per_document:,}",
            "unknown" if way.seconds_per_document is None else f"{way.seconds_per_document:.1f}",
        )
        for read, way in (("file", it.file), ("text", it.text))
    ]
    agreement = [(field, f"{count} of {it.documents}") for field, count in it.agreement.items()]
    differences = [(each.document, each.field, each.file, each.text) for each in it.differences]
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("", "answered", "tokens each", "seconds each"): costs,
        ("field", "same both ways"): agreement,
        ("document", "field", "as file", "as text"): differences,
    }
    return "\n\n".join(table([head, *rows], 40) for head, rows in tables.items() if rows)


def _start(
    pool: "Pool", submission: "Submission", how: BatchFlags, foreground: "Foreground | None" = None
) -> "BatchHandle":
    from agypool.client.pool import BatchOptions

    terms = BatchOptions(
        key=how.key,
        rerun=True,
        fresh=how.fresh,
        max_tokens=how.max_tokens,
        target=_target(how),
        foreground=foreground,
    )
    return pool.start(submission, terms)


def _attend(pool: "Pool", submission: "Submission", how: BatchFlags) -> "tuple[BatchHandle, Batch]":
    from agypool.cli.progress import watch_batch

    handle = None
    try:
        with pool.foreground() as foreground:
            handle = _start(pool, submission, how, foreground)
            say(f"Batch {handle.id}: {submission.total:,} jobs.")
            ended = watch_batch(handle, pool.settings.time_scale)
            if how.output and ended.state == "ended":
                handle.unschedule_export()  # or the pool would write it a second time, after this command has gone
            return handle, ended
    except (KeyboardInterrupt, PoolUnavailable) as error:
        if handle and getattr(error, "code", None) != "REDIS_UNAVAILABLE":
            keep = f"`agypool export {handle.id} -o FILE` writes what is done"
            say(f"Paused batch {handle.id}. The same command goes on from here; {keep}.")
        raise


def _finish(handle: "BatchHandle", ended: "Batch", how: BatchFlags) -> Counter[str]:
    from agypool.cli import views
    from agypool.model.outcome import PERMANENT_ERRORS

    if how.output:
        statuses = handle.export(how.output, how.explode, how.details)
    else:
        statuses = Counter(result.status for result in handle.results())
    reused = ended.reused + handle.already_done
    parts = [views.counted((it, statuses[it]) for it in ("ok", "review", "failed", "pending"))]
    parts += [f"{reused:,} reused"] if reused else []
    parts += [f"{views.tokens(ended.usage)} in this batch"] if ended.usage else []
    say("; ".join(parts) + (f". Wrote {how.output}." if how.output else "."))
    for lasting, advice in ((False, "the same command retries these"), (True, "left as they are by a second run")):
        if errors := [(code, count) for code, count in ended.errors.items() if (code in PERMANENT_ERRORS) == lasting]:
            say(f"Failed: {views.counted(errors)} ({advice}).")
    return statuses


def _dry_run(submission: "Submission", how: BatchFlags, common: Common) -> int:
    from agypool.reports.export import check_target

    if target := _target(how):
        check_target(submission.kind, submission.layout, target)
    jobs = [item.preview() for item in submission.items(0)] if common.json else []
    first = next(submission.items(0)).prepared
    text = f"{submission.total:,} jobs are in order, and none was queued. The first, on {first.choice.model}:\n"
    common.show({"total": submission.total, "jobs": jobs}, text + first.task.prompt[:1000])
    return 0


def _target(how: BatchFlags) -> "ExportTarget | None":
    from agypool.model.batch import ExportTarget

    return (
        ExportTarget(path=str(how.output.absolute()), explode=how.explode, details=how.details) if how.output else None
    )


def exit_status(ended: "Batch") -> int:
    return 1 if ended.errors or ended.state != "ended" else 0
