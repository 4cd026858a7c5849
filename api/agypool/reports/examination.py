"""Works out, from a row's jobs and its document, which answer stands and what there is to doubt about it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from agypool.model.batch import BatchHeader
from agypool.model.decision import TYPED_RECORD
from agypool.model.finding import Answer, Checked, Finding
from agypool.model.outcome import State
from agypool.model.record import SECOND_READING, JobRecord
from agypool.model.row import MAX_RECORDS, NO_DOCUMENT, Row, Standing
from agypool.model.schema import violations
from agypool.model.schema_shape import is_choice
from agypool.quality import combine
from agypool.quality.assess import Rules
from agypool.quality.combine import Combined
from agypool.quality.record_names import name_records
from agypool.quality.values import is_blank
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
            row = row._replace(findings=[], evidence={}, standing={"job": failed.job.id}, checked="failed")
            return [with_typed_record(self._store, self._header, row)]
        answers = {number: self.answers(reading) for number, reading in whole.items()}
        # A stronger tier that finds nothing does not replace an answer.
        standing = max(
            number for number in whole if number != SECOND_READING and not (number and _is_empty(answers[number]))
        )
        own = [each.answer for each in answers[standing]]
        try:
            checked, is_missing = self._check(row, own, whole[standing]), False
            compared = self._compare(row, standing, answers, readings)
        except FileNotFoundError:
            checked, compared, is_missing = [Checked([_MISSING], {})] * len(own), [[]] * len(own), True
        first, rows = whole[standing][0].job, list[Row]()
        is_own_answer = len(whole[standing]) == 1 and not self._layout.each
        tokens = sum(record.job.usage.total_tokens for record in jobs if record.job.usage)
        for (answer, joined), result, differences in zip(answers[standing], checked, compared, strict=True):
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
        return self._as_records(rows, own) if self._layout.each else rows

    def broken_rules(self, values: dict[str, Any]) -> list[Finding]:
        """Run the caller's own rules on values that a person has decided."""
        if not self._layout.rules:
            return []
        (checked,) = assess(self._rules._replace(is_part=True), [Answer(values, {})], [])
        return checked.findings

    def answers(self, reading: _Reading) -> list[Combined]:
        """Give the one answer of a reading, or one for each record."""
        parts = [
            Answer(record.job.response if record.job.data is None else record.job.data, record.job.quotes, record.pages)
            for record in reading
        ]
        if self._layout.each:
            records = combine.records(parts, list(self._layout.fields))
            if len(records) > MAX_RECORDS:
                message = f"The document has {len(records):,} records, and only {MAX_RECORDS:,} are kept. Split it"
                records[MAX_RECORDS - 1 :] = [
                    Combined(records[MAX_RECORDS - 1].answer, [Finding(kind="limit", message=message)])
                ]
            return records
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

    def _compare(
        self, row: Row, standing: int, answers: Mapping[int, Sequence[Combined]], readings: Mapping[int, _Reading]
    ) -> list[list[Finding]]:
        """Hold each record of the standing reading against the other readings."""
        others = {number: [each.answer for each in found] for number, found in answers.items()}
        own = others.pop(standing)
        if SECOND_READING in readings and others:
            return combine.disagreements(own, list(others.values()))
        if SECOND_READING in readings:
            code = next(record.job.error_code for record in readings[SECOND_READING] if record.job.error)
            message = f"The second reading failed with {code}"
        elif standing and self._layout.each and len(own) < len(others[0]):
            message = f"The first reading found {len(others[0]):,} records, and this one finds {len(own):,}"
        elif standing and not self._layout.each:
            return [combine.changes(others[0][0], self._check(row, others[0], readings[0])[0], own[0])]
        else:
            return [[] for _ in own]
        return [[Finding(kind="readings", message=message)] for _ in own]

    def _schema_findings(self, answer: Answer, reading: _Reading) -> list[Finding]:
        """Hold a joined answer to the caller's schema, since its parts were allowed to leave fields out."""
        schema = self._header.answer_schema
        problems = violations(schema, answer.value) if schema and reading[0].pages and self._layout.merge else []
        return [Finding(kind="schema", message=f"The joined answer breaks the schema: {it}") for it in problems[:3]]

    def _as_records(self, rows: Sequence[Row], answers: Sequence[Answer]) -> list[Row]:
        decisions = self._store.reviews.decisions(rows[0].input or "")
        pages = list(map(_pages_of, rows, answers, strict=True))
        names, lost = name_records([(it.value, own) for it, own in zip(answers, pages, strict=True)], decisions)
        return [
            row._replace(
                number=row.number + index,
                jobs=[] if index else row.jobs,
                columns=row.columns | {"_pages": pages[index]},
                findings=row.findings if index else [*row.findings, *lost],
                record=names[index],
                decision=decisions.get(names[index]),
                # Only the document's own row is checked again.
                code=None if index else row.code,
                checked=row.checked or ("checked" if index else None),
            )
            for index, row in enumerate(rows)
        ]


def with_typed_record(store: Store, header: BatchHeader, row: Row) -> Row:
    """Give a failed row of `each`, which has no records, the one that a person may have typed."""
    if not header.layout.each:
        return row
    return row._replace(record=TYPED_RECORD, decision=store.reviews.decisions(row.input or "").get(TYPED_RECORD))


def _pages_of(row: Row, answer: Answer) -> str:
    """Give a record's pages as the model says, or else those that its values are on."""
    found_on = [evidence["page"] for evidence in row.evidence.values() if "box" in evidence]
    return combine.page_range(answer.pages or ((min(found_on), max(found_on)) if found_on else None))


def _is_empty(answers: Sequence[Combined]) -> bool:
    return all(is_blank(each.answer.value) for each in answers)


def _not_read_again(jobs: Sequence[JobRecord], standing: int) -> list[Finding]:
    later = [it.job for it in jobs if it.reading > max(standing, SECOND_READING) and it.job.state.ended]
    if not later:
        return []
    code = next((job.error_code for job in reversed(later) if job.error), None)
    outcome = f"failed to read it again, with {code}" if code else "read it again, and found nothing"
    return [Finding(kind="not_read_again", message=f"{later[-1].tier or later[-1].model} {outcome}")]
