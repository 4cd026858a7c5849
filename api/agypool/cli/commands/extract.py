"""Defines `extract`, with its samples and comparisons."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from cyclopts import Group, Parameter

from agypool.cli import views
from agypool.cli.commands.batch import BATCH_FLAGS, BatchFlags, BatchRunner
from agypool.cli.options import COMMON, Common
from agypool.cli.output import print_json, print_text, say
from agypool.cli.progress import exit_status
from agypool.cli.spec_options import given, job_fields, job_options, options_of
from agypool.client.admin import Admin
from agypool.client.batch_handle import BatchHandle
from agypool.client.submitter import StartedBatch
from agypool.model.batch import Comparison
from agypool.model.errors import InvalidInput
from agypool.model.extract_spec import ExtractSpec
from agypool.model.spec import In
from agypool.submit.extraction import Extraction

_IN_BATCH_FLAGS = {name for name in vars(BATCH_FLAGS) if name in ExtractSpec.model_fields}
_ELSEWHERE = {"paths", "schema", "options", *_IN_BATCH_FLAGS}
ExtractOptions: Any = options_of(ExtractSpec, Group("Extraction options", sort_key=-1), _ELSEWHERE)
JobOptions: Any = job_options("key", "max_tokens", only=In.EXTRACT)
_EXTRACT_OPTIONS, _JOB_OPTIONS = ExtractOptions(), JobOptions()


def extract(
    *paths: Annotated[str, Parameter(required=True, help="PDFs, images and text files; folders; glob patterns.")],
    own: ExtractOptions = _EXTRACT_OPTIONS,
    flags: BatchFlags = BATCH_FLAGS,
    options: JobOptions = _JOB_OPTIONS,
    common: Common = COMMON,
) -> int:
    from_flags = {name: getattr(flags, name) for name in _IN_BATCH_FLAGS}
    spec = ExtractSpec.from_keywords(
        {"paths": paths, "options": flags.job_budget} | given(own) | from_flags | job_fields(options)
    )
    if not (flags.output or spec.sample or flags.detach or flags.dry_run):
        raise InvalidInput("Say where the result goes, such as -o out.csv.")
    if spec.sample and flags.detach:
        raise InvalidInput("--sample shows its results at once, so it cannot be detached.")
    runner = BatchRunner([*paths, options.schema, *(options.files or ())], flags, common)
    with runner.session.preparer() as preparer:
        extraction = Extraction(preparer, spec, [flags.output] if flags.output else [])
        batches = runner.submitter.start_extraction(extraction, from_command=True, target=runner.target)
        if spec.sample and not flags.dry_run:
            return _sample(runner, extraction, lambda: next(batches), flags.explode, common.json)
        return runner.run(extraction.submissions[spec.read], lambda: next(batches))


def _sample(
    runner: BatchRunner, extraction: Extraction, start: Callable[[], StartedBatch], explode: str | None, as_json: bool
) -> int:
    """Run the sample, and then the other batch of a comparison. Print the rows, a forecast and the comparison."""
    for note in dict.fromkeys(note for submission in extraction.submissions.values() for note in submission.notes):
        say(note)
    # What the sample takes of the quota shows between two readings.
    Admin(runner.session).refresh_quota(start_worker=True)
    ended, already_done = runner.follow(start)
    Admin(runner.session).refresh_quota()
    handle = BatchHandle(runner.session, ended.id)
    rows, status, comparison = list(handle.rows(explode, details=True)), exit_status(ended), None
    forecast = handle.forecast(max(extraction.readable - ended.total, 0))
    runner.finish(ended, already_done)
    if extraction.spec.compare:
        other, _ = runner.follow(start)
        status, comparison = max(status, exit_status(other)), handle.comparison()
    if as_json:
        print_json({"id": handle.id, "rows": rows, "forecast": forecast, "comparison": comparison})
        return status
    columns = [column for column in rows[0] if column not in ("_job", "_attempts")]
    cells = [["" if row[column] is None else row[column] for column in columns] for row in rows]
    print_text(views.table([columns, *cells], 40))
    if ended.ran and ended.usage:
        print_text(f"\n{ended.usage.total_tokens // ended.ran:,} tokens per document")
    if forecast:
        print_text(f"Forecast: {views.forecast(forecast)}")
    if comparison:
        print_text(f"\n{_comparison_tables(comparison)}")
    return status


def _comparison_tables(comparison: Comparison) -> str:
    costs = [
        (
            f"--read {read}",
            f"{stats.answered} of {stats.answered + stats.unanswered}",
            "unknown" if stats.tokens_per_document is None else f"{stats.tokens_per_document:,}",
            "unknown" if stats.seconds_per_document is None else f"{stats.seconds_per_document:.1f}",
        )
        for read, stats in (("file", comparison.file), ("text", comparison.text))
    ]
    agreement = [(field, f"{count} of {comparison.documents}") for field, count in comparison.agreement.items()]
    differences = [(each.document, each.field, each.file, each.text) for each in comparison.differences]
    tables: dict[tuple[str, ...], Sequence[Sequence[object]]] = {
        ("", "answered", "tokens each", "seconds each"): costs,
        ("field", "same both ways"): agreement,
        ("document", "field", "as file", "as text"): differences,
    }
    return "\n\n".join(views.table([head, *rows], 40) for head, rows in tables.items() if rows)
