"""Defines `batch`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from agypool.cli.batch_runner import BATCH_FLAGS, BatchFlags, BatchRunner
from agypool.cli.options import COMMON, Common, Text
from agypool.cli.spec_options import given, job_fields, job_options, options_of
from agypool.client.submitter import BatchOptions
from agypool.model.answer_options import AnswerOptions
from agypool.model.encoding import ENCODING_HELP
from agypool.submit.row_file import RowFile, from_file
from agypool.system.output_files import refuse_inputs

RowOptions: Any = options_of(AnswerOptions, Group("Answer options", sort_key=-1), ["fresh"])
SharedOptions: Any = job_options("key", "max_tokens")
_ROW_OPTIONS, _SHARED_OPTIONS = RowOptions(), SharedOptions()


def batch(
    path: Annotated[
        Path, Parameter(help="CSV, TSV, XLSX, XLS, ODS, Parquet or JSONL. Without --prompt, columns are job options.")
    ],
    /,
    *,
    prompt: Annotated[Text, Parameter(help="A template, such as 'Summarise {title}', filled from each row.")] = None,
    option_columns: Annotated[
        list[str] | None, Parameter(help="With --prompt, the columns that are job options, not data: tier,timeout.")
    ] = None,
    sheet: Annotated[Text, Parameter(help="The workbook's sheet, by name or by number from 1.")] = None,
    encoding: Annotated[str | None, Parameter(help=ENCODING_HELP)] = None,
    skip_empty: Annotated[bool, Parameter(help="Leave out rows that have nothing in the needed columns.")] = False,
    own: RowOptions = _ROW_OPTIONS,
    flags: BatchFlags = BATCH_FLAGS,
    options: SharedOptions = _SHARED_OPTIONS,
    common: Common = COMMON,
) -> int:
    answers = AnswerOptions.parse(given(own))
    file = RowFile(path, prompt, option_columns or (), sheet, encoding, skip_empty, flags.key)
    runner = BatchRunner([path, options.schema], flags, common)
    how = BatchOptions(
        key=None if answers.sample else flags.key,  # The key is kept for the full run.
        rerun=True,
        ends_interruption=True,
        fresh=flags.fresh,
        max_tokens=flags.max_tokens,
        target=runner.target,
        is_sample=bool(answers.sample),
    )
    with runner.session.preparer() as preparer:
        submission = from_file(preparer, file, job_fields(options) | flags.job_budget, answers)
        refuse_inputs(runner.output, preparer.attached)
        return runner.run(submission, lambda: runner.submitter.start_batch(submission, how))
