"""Defines `extract`."""

from typing import Annotated, Any

from cyclopts import Group, Parameter

from agypool.cli.batch_runner import BATCH_FLAGS, BatchFlags, BatchRunner
from agypool.cli.options import COMMON, Common
from agypool.cli.spec_options import given, job_fields, job_options, options_of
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
    *paths: Annotated[
        str, Parameter(required=True, help="Documents, mails and archives; folders; glob patterns; s3:// paths.")
    ],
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
    runner = BatchRunner([*paths, options.schema, spec.password_file, *(options.files or ())], flags, common)
    with runner.session.preparer() as preparer:
        extraction = Extraction(preparer, spec, [runner.output] if runner.output else [])
        batches = runner.submitter.start_extraction(extraction, from_command=True, target=runner.target)
        return runner.run(extraction.submissions[spec.read], lambda: next(batches), spec.compare)
