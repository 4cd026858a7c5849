"""Makes a batch from rows, each of which is a job."""

import hashlib
import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from agypool.model.answer_options import AnswerOptions
from agypool.model.answer_schema import field_keys
from agypool.model.base import digest
from agypool.model.batch import MAX_JOBS
from agypool.model.engine import Requirement
from agypool.model.errors import InvalidInput
from agypool.model.reuse import input_key, reuse_key
from agypool.submit.answers import answer_schema, escalation, spread, table_layout
from agypool.submit.batch import BatchItem, Submission
from agypool.submit.job_templates import JobTemplate, JobTemplates, RowFields
from agypool.submit.packing import SEVERAL_REQUESTS, SMALL
from agypool.submit.prepare import JobLike, JobPreparer


@dataclass(frozen=True, kw_only=True)
class Rows:
    total: int
    job: Callable[[int], JobLike]
    name: str = ""
    column_names: list[str] = field(default_factory=list)
    columns: Callable[[int], dict[str, Any] | None] = lambda _: None
    label: Callable[[int], str] = lambda index: f"job {index + 1}"
    problem: Callable[[int], str | None] = lambda _: None
    """Says why a row is no job. It is then stored as failed."""
    confined: bool = False
    """No row may choose the folder that its job works in."""
    reuse_scope: str | None = None
    """A row that only answers takes the answer of an equal row with the same scope."""


def from_jobs(
    preparer: JobPreparer, jobs: Iterable[JobLike], defaults: Mapping[str, Any], options: AnswerOptions | None = None
) -> Submission:
    listed, options = list(islice(jobs, MAX_JOBS + 1)), options or AnswerOptions()
    if len(listed) > MAX_JOBS:
        raise InvalidInput(f"A batch takes at most {MAX_JOBS:,} jobs. Split it.")
    # A plain list is new work each time. With these options, a caller expects to try again without paying again.
    scope = "jobs" if options.fields or options.check or options.require or options.sample else None
    return checked(preparer, Rows(total=len(listed), job=listed.__getitem__, reuse_scope=scope), defaults, options)


def checked(preparer: JobPreparer, rows: Rows, defaults: Mapping[str, Any], options: AnswerOptions) -> Submission:
    """Check every row, also those that a sample leaves out, and describe the batch."""
    if not rows.total:
        raise InvalidInput(f"{rows.name or 'The batch'} has no rows. Add some.")
    if schema := answer_schema(options, defaults.get("schema")):
        defaults = {**defaults, "schema": schema}
    batch = _Batch(rows, JobTemplates(preparer, defaults), options.pack)
    runnable = [index for index in range(rows.total) if not rows.problem(index)] if options.sample else []
    chosen = spread(runnable, options.sample) if options.sample else range(rows.total)
    identity = hashlib.sha256()
    for index, job_template, own in batch.check():
        row = [job_template.identity, own.prompt, own.key, own.metadata, rows.columns(index)]
        identity.update(json.dumps(row).encode())
    # These count only when they are set, so that stored batches are still found.
    if options.check or options.pack > 1 or len(chosen) < rows.total:
        identity.update(json.dumps([options.check, options.pack, len(chosen)]).encode())
    first = batch.item(next(index for index in chosen if not rows.problem(index))).prepared
    columns, escalate = (
        rows.column_names or (["key"] if batch.keys else []),
        escalation(preparer, options, first.choice),
    )
    layout = table_layout(options, columns, batch.schemas.values(), escalate)
    if escalate and not (options.check or options.require):
        raise InvalidInput(
            "`escalate` reads doubtful rows again, and nothing would doubt these. Add `check` or `require`."
        )
    if layout.later_options:
        identity.update(json.dumps(layout.later_options).encode())
    schema = first.spec.schema if len(batch.schemas) == 1 else None
    return Submission(
        kind="jobs",
        name=rows.name,
        total=len(chosen),
        fingerprint=identity.hexdigest(),
        layout=layout,
        first=first,
        requirements=batch.requirements,
        items=lambda start: map(batch.item, chosen[start:]),
        pack=options.pack,
        pack_prompt=SEVERAL_REQUESTS,
        sampled_from=len(runnable),
        answer_schema=schema,
        field_keys=field_keys(schema) if schema else {},
        timeout_of=lambda at: batch.split(chosen[at])[0].prepared.spec.timeout,
    )


class _Batch:
    def __init__(self, rows: Rows, job_templates: JobTemplates, pack: int) -> None:
        self._rows, self._job_templates, self._pack = rows, job_templates, pack
        self.keys: dict[str, int] = {}
        self.schemas: dict[str, dict[str, Any] | None] = {}
        self.requirements: set[Requirement] = set()
        self._repeats: dict[int, int] = {}
        """Holds, for a row that equals earlier ones, how many there are. Equal prompts are separate jobs."""
        self._packed: str | None = None
        """Holds the identity of the one job template whose rows share packs."""

    def check(self) -> Iterator[tuple[int, JobTemplate, RowFields]]:
        """Go through the rows, and raise at the first that is wrong."""
        follows, seen, last = dict[str | None, int](), Counter[int](), None
        for index in range(self._rows.total):
            job_template, own = self.split(index)
            yield index, job_template, own
            if self._rows.problem(index):
                continue
            if own.key and self.keys.setdefault(own.key, index) != index:
                other = self._rows.label(self.keys[own.key])
                raise self._error(index, f"The key {own.key!r} is also on {other}. Keys must differ.")
            if earlier := seen[request := hash((job_template.identity, own.prompt))]:
                self._repeats[index] = earlier
            seen[request] += 1
            if job_template is not last:
                spec, task = (last := job_template).prepared.spec, job_template.prepared.task
                if self._rows.confined and ((task.dir and not spec.dir) or (task.checkout and not spec.repo)):
                    raise self._error(
                        index, "That conversation works in a folder, which a template's row may not choose."
                    )
                follows.setdefault(spec.follow, index)
                self.requirements.add(job_template.prepared.requirement)
                self.schemas.setdefault(digest(spec.schema), spec.schema)
                if not self._packed and _stands_alone(job_template) and not task.files:
                    self._packed = job_template.identity
        # A row that follows a key of this batch would get some older job with that key, not the row.
        if key := next((followed for followed in follows if followed in self.keys), None):
            problem = f"{key!r} is a key of this batch, and rows cannot follow each other. Give a job's id."
            raise self._error(follows[key], problem)

    def split(self, index: int) -> tuple[JobTemplate, RowFields]:
        try:
            return self._job_templates.split(self._rows.job(index))
        except InvalidInput as error:
            raise self._error(index, error.message, error.code) from None

    def item(self, index: int) -> BatchItem:
        job_template, own = self.split(index)
        item = BatchItem(job_template.render(own), self._rows.columns(index), problem=self._rows.problem(index))
        if item.problem or not _stands_alone(job_template):
            return item
        if self._pack > 1 and job_template.identity == self._packed and index not in self._repeats:
            item.text_to_pack = own.prompt if len(own.prompt.encode()) <= SMALL else None
        if self._rows.reuse_scope:
            request = [self._rows.reuse_scope, own.prompt, self._repeats.get(index), bool(item.text_to_pack)]
            item.reuse = reuse_key(job_template.identity, request)
            if (task := job_template.prepared.task).answer_schema:
                item.question = digest([job_template.question, *request[:3]])
                item.input = input_key([own.prompt, [file.sha256 for file in task.files], self._repeats.get(index)])
        return item

    def _error(self, index: int, message: str, code: str | None = None) -> InvalidInput:
        name, label = self._rows.name, self._rows.label(index)
        return InvalidInput(
            f"{f'{name}, {label}' if name else label.capitalize()}: {message} Nothing was queued.", code
        )


def _stands_alone(job_template: JobTemplate) -> bool:
    """Tell whether the answer depends only on the prompt and the files, and the job changes nothing."""
    task = job_template.prepared.task
    return task.only_answers and not (task.continues or task.allow or task.agent or task.slash_commands)
