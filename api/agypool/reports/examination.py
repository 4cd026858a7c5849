"""Works out, from a row's jobs and its document, which answer stands and what there is to doubt about it."""

from collections.abc import Sequence
from functools import partial

from agypool.model.batch import BatchHeader
from agypool.model.finding import Answer, Checked, Finding
from agypool.model.outcome import State
from agypool.model.record import SECOND_READING, JobRecord
from agypool.model.row import MAX_RECORDS, NO_DOCUMENT, Row, Standing
from agypool.model.schema import violations
from agypool.model.schema_shape import is_choice
from agypool.quality import combine
from agypool.quality.assess import Rules
from agypool.quality.combine import Combined
from agypool.reports.assessment import Part, assess
from agypool.store import Store

_Reading = list[JobRecord]
"""The jobs that together read a document once: one, or one for each part."""
_MISSING = Finding.model_construct(kind="missing", message="The file store has no document to check against", fields=[])


def readings_of(jobs: Sequence[JobRecord]) -> dict[int, _Reading]:
    found: dict[int, _Reading] = {}
    for record in jobs:
        found.setdefault(record.reading, []).append(record)
    return found


class Examiner:
    """Examines the rows of one batch. Its methods may be called from several threads."""

    def __init__(self, store: Store, header: BatchHeader) -> None:
        self._store, self._header, self._layout = store, header, header.layout
        layout, schema = header.layout, header.answer_schema or {}
        nodes = {name: node for name, node in schema.get("properties", {}).items() if isinstance(node, dict)}
        self._rules = Rules(
            fields=tuple(layout.fields),
            checks=tuple(layout.checks),
            verify=tuple(layout.verify),
            no_verify=tuple(layout.no_verify),
            require=tuple(layout.require),
            choices=tuple(name for name, node in nodes.items() if is_choice(schema, node)),
            hints=tuple((name, str(node["description"])) for name, node in nodes.items() if "description" in node),
            has_records=bool(layout.each),
            is_part=False,
        )

    def examine(self, row: Row, jobs: Sequence[JobRecord]) -> list[Row]:
        """Give the row with its findings and evidence. With `each`, the rows of the later records follow it."""
        readings = readings_of(jobs)
        whole = {number: own for number, own in readings.items() if all(it.job.state is State.SUCCEEDED for it in own)}
        if 0 not in whole:
            failed = next((record for record in readings[0] if record.job.error), jobs[0])
            return [row._replace(findings=[], evidence={}, standing={"job": failed.job.id}, checked="failed")]
        standing = max(whole.keys() - {SECOND_READING})
        own = self.answers(whole[standing])
        if len(own) > MAX_RECORDS:
            message = f"The document has {len(own):,} records, and only {MAX_RECORDS:,} are kept. Split it"
            own = [
                *own[: MAX_RECORDS - 1],
                Combined(own[MAX_RECORDS - 1].answer, [Finding(kind="limit", message=message)]),
            ]
        answers = [each.answer for each in own]
        try:
            checked, is_missing = self._check(row, answers, whole[standing]), False
        except FileNotFoundError:
            checked, is_missing = [Checked([_MISSING], {})] * len(own), True
        others = [self.answers(reading) for number, reading in whole.items() if number != standing]
        compared = [[]] * len(own) if SECOND_READING not in readings else _compare(answers, others, jobs)
        first, rows = whole[standing][0].job, list[Row]()
        is_own_answer = len(whole[standing]) == 1 and not self._layout.each
        tokens = sum(record.job.usage.total_tokens for record in jobs if record.job.usage)
        for (answer, joined), result, differences in zip(own, checked, compared, strict=True):
            stands = Standing(job=first.id) if is_own_answer else Standing(job=first.id, value=answer.value)
            if len(jobs) > 1 or len(own) > 1:
                stands["tokens"] = 0 if rows else tokens
            findings = [*result.findings, *joined, *differences, *self._schema_findings(answer, whole[standing])]
            findings += _not_read_again(jobs, standing) if findings else []
            rows.append(
                row._replace(
                    findings=findings,
                    evidence=result.evidence,
                    standing=stands if len(jobs) > 1 or not is_own_answer else None,
                    checked=None if is_missing else "unchecked" if result.is_unchecked else "checked",
                    code=NO_DOCUMENT if is_missing else None,
                )
            )
        return self._as_records(rows, answers) if self._layout.each else rows

    def answers(self, reading: _Reading) -> list[Combined]:
        """Give the one answer of a reading, or one for each record."""
        parts = [
            Answer(record.job.response if record.job.data is None else record.job.data, record.job.quotes, record.pages)
            for record in reading
        ]
        if self._layout.each:
            return combine.records(parts, list(self._layout.fields))
        answer, findings = combine.merge(parts)
        return [Combined(answer._replace(pages=None), findings)]

    def _check(self, row: Row, answers: Sequence[Answer], reading: _Reading) -> list[Checked]:
        if not self._header.needs_assessment:
            return [Checked([], {})]
        if self._header.kind != "extract":
            return assess(self._rules, answers, [])
        # A job of format 1 has its pages only in its row.
        first_page = 1 if self._layout.merge else int(row.columns.get("_pages", "").partition("-")[0] or 1)
        parts = [
            Part(partial(self._store.files.read, record.files[0]), record.pages[0] if record.pages else first_page)
            for record in reading
        ]
        is_part = not self._layout.merge and (first_page > 1 or bool(reading[0].pages))
        return assess(self._rules._replace(is_part=is_part), answers, parts)

    def _schema_findings(self, answer: Answer, reading: _Reading) -> list[Finding]:
        """Hold a joined answer to the caller's schema, since its parts were allowed to leave fields out."""
        schema = self._header.answer_schema
        problems = violations(schema, answer.value) if schema and reading[0].pages and self._layout.merge else []
        return [Finding(kind="schema", message=f"The joined answer breaks the schema: {it}") for it in problems[:3]]

    def _as_records(self, rows: Sequence[Row], answers: Sequence[Answer]) -> list[Row]:
        decisions = self._store.reviews.decisions(rows[0].input or "")
        records = []
        for index, (row, answer, name) in enumerate(zip(rows, answers, combine.record_names(answers), strict=True)):
            found_on = [evidence["page"] for evidence in row.evidence.values() if "box" in evidence]
            pages = answer.pages or ((min(found_on), max(found_on)) if found_on else None)
            records.append(
                row._replace(
                    number=row.number + index,
                    jobs=[] if index else row.jobs,
                    columns=row.columns | {"_pages": combine.page_range(pages)},
                    record=name,
                    decision=decisions.get(name),
                    # Only the document's own row is checked again.
                    code=None if index else row.code,
                    checked=row.checked or ("checked" if index else None),
                )
            )
        return records


def _compare(
    own: Sequence[Answer], others: Sequence[Sequence[Combined]], jobs: Sequence[JobRecord]
) -> list[list[Finding]]:
    if others:
        return combine.disagreements(own, [[each.answer for each in other] for other in others])
    code = next((it.job.error_code for it in jobs if it.reading == SECOND_READING and it.job.error), "")
    return [[Finding(kind="readings", message=f"The second reading failed with {code}")] for _ in own]


def _not_read_again(jobs: Sequence[JobRecord], standing: int) -> list[Finding]:
    failed = [it.job for it in jobs if it.reading > max(standing, SECOND_READING) and it.job.error]
    return [
        Finding(kind="escalation", message=f"{job.tier or job.model} failed to read it again, with {job.error_code}")
        for job in failed[-1:]
    ]
