"""Checks a person's decisions against their rows, and stores them."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import batched
from typing import Any

from agypool.model.batch import BatchHeader
from agypool.model.column_type import as_text
from agypool.model.decision import DecidedValue, Decision, SeenRecord, StoredDecision, left_empty
from agypool.model.errors import Conflict, InvalidInput, NotFound, did_you_mean
from agypool.model.record import JobRecord
from agypool.model.reuse import input_key
from agypool.model.row import Result, Row, row_label
from agypool.model.schema import violations
from agypool.model.schema_shape import choices
from agypool.reports.examination import with_typed_record
from agypool.reports.outcome import as_fields, model_answer, result_of
from agypool.reports.row_assessor import RowAssessor
from agypool.reports.typed_values import typed
from agypool.store import Store
from agypool.store.rows import CHUNK

_Found = dict[int, tuple[Row, JobRecord]]
_Plan = tuple[list[tuple[Row, StoredDecision]], dict[int, list[str] | None]]
"""The decisions to store, and what becomes of the spot checks."""


class Decider:
    def __init__(
        self, store: Store, header: BatchHeader, source: str = "", places: Mapping[int, str] | None = None
    ) -> None:
        """Take the file that the decisions come from, if there is one, and each row's place in it for the errors."""
        self._store, self._header, self._source, self._places = store, header, source, places or {}
        self._assessor = RowAssessor(store, header)
        self.warnings: dict[int, str] = {}
        """By row, the caller's rules that a correction breaks."""
        self._choices = cache(partial(choices, header.answer_schema or {}))

    def decide(self, decisions: Sequence[Decision]) -> list[Result]:
        """Store the decisions, and give their rows as they then stand. One that is wrong stores nothing."""
        self.store(decisions)
        chunks = batched((decision.row for decision in decisions), CHUNK, strict=False)
        found = (pair for chunk in chunks for pair in self._read(chunk).values())
        results = [result_of(self._header, row, record.job) for row, record in found]
        self._assessor.assess_some()  # the rows of identical documents
        return results

    def store(self, decisions: Sequence[Decision], dry_run: bool = False) -> None:
        """Check all the decisions, and then store them. Their rows are left for the next reader to assess."""
        chunks = list(batched(decisions, CHUNK, strict=False))
        if len({decision.row for decision in decisions}) < len(decisions):
            raise InvalidInput("A row has two decisions. Give one for each.")
        plans = deque(map(self._plan, chunks))
        for index, chunk in enumerate(() if dry_run else chunks):
            plan = plans.popleft()
            while not self._store.reviews.decide(self._header.id, *plan):
                self._store.batches.header(self._header.id)  # This raises if the batch is being forgotten.
                # An earlier chunk may have changed the version of an identical document's row.
                plan = self._plan([decision.replace(version=None) for decision in chunk] if index else chunk)

    def _plan(self, chunk: Sequence[Decision]) -> _Plan:
        found = self._read([decision.row for decision in chunk])
        decided: dict[tuple[str | None, str], tuple[Row, StoredDecision]] = {}
        spot_checks: dict[int, list[str] | None] = {}
        drawn = self._store.reviews.spot_checks(self._header.id)
        for decision in chunk:
            if decision.row not in found:
                raise NotFound(f"Batch {self._header.id} has no row {decision.row:,}.")
            row, record = found[decision.row]
            row = row._replace(input=row.input or self._input_key(row, record))
            if decision.version not in (None, row.version):
                raise Conflict(f"{self._name(row)} has changed since you saw it, so nothing was saved. Look again.")
            row = row if row.record else with_typed_record(self._store, self._header, row)
            result = result_of(self._header, row, record.job)
            _, stored = decided.get((row.input, row.record), (row, row.decision or StoredDecision()))
            stored = self._after(stored, decision, row, record, result)
            decided[row.input, row.record] = row, stored
            if row.number in drawn or (decision.spot_check and result.status == "ok" and not result.reviewed):
                wrong = [name for name, each in stored.fields.items() if each.is_corrected]
                spot_checks[row.number] = wrong if stored.fields else None
        return [(row._replace(evidence={}), stored) for row, stored in decided.values()], spot_checks

    def _after(
        self, stored: StoredDecision, decision: Decision, row: Row, record: JobRecord, result: Result
    ) -> StoredDecision:
        if decision.action == "undo":
            if not stored.fields:
                raise Conflict(f"{self._name(row)} has no decision to undo.")
            return stored.undone()
        if result.status == "pending":
            raise Conflict(f"{self._name(row)} has no answer yet. Wait for it.")
        if result.status == "failed" and not decision.values:
            raise Conflict(f"{self._name(row)} has failed, so there is nothing to accept. Retry it, or give values.")
        answer = as_fields(model_answer(self._header, row, record.job))
        shown = answer if result.status == "failed" else as_fields(result.value)
        values = self._typed_values(row, shown, decision.values)
        if values or result.reviewed:
            self._check_schema(row, record, answer, shown | values, values)
        changed = [name for name, value in values.items() if value != shown.get(name)]
        if result.status == "failed" and not changed:
            raise InvalidInput(f"{self._name(row)} has failed, and the values are empty. Give at least one.")
        broken = self._assessor.examiner.broken_rules(shown | values) if changed else []
        if broken:
            self.warnings[row.number] = f"{self._name(row)}: {'; '.join(finding.message for finding in broken)}"
        # Whoever corrects a row has seen what was doubted. Its other fields may still follow a better answer.
        doubted = [name for finding in (*result.findings, *broken) for name in finding.fields]
        definitions, fields = self._header.definitions, {}
        settles = {*self._header.layout.rules, *(finding.kind for finding in result.findings if not finding.fields)}
        settles |= set(map(left_empty, definitions)) if record.job.error else set()
        for name in [*changed, *doubted] if changed else {**definitions, **shown}:
            value, earlier = values.get(name, shown.get(name)), stored.fields.get(name)
            if not earlier or earlier.value != value:
                was = answer.get(name)
                earlier = DecidedValue(value=value, is_corrected=value != was, was=was, source=self._source)
            own = sorted(settles.union(stored.fields[name].settles if name in stored.fields else ()))
            fields[name] = earlier.replace(definition=definitions.get(name), settles=own)
        if stored.fields | fields == stored.fields:
            return stored
        if row.record:
            unsure = {*changed, *doubted, *(stored.record.doubted if stored.record else ())}
            seen = (
                {name: value for name, value in (shown | values).items() if value is not None}
                if record.job.error
                else answer
            )
            stored = stored.replace(
                record=SeenRecord(values=seen, doubted=sorted(unsure), pages=row.columns.get("_pages", ""))
            )
        return stored.with_fields(fields)

    def _typed_values(self, row: Row, shown: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
        header, values = self._header, {}
        for name, value in given.items():
            if name not in shown and name not in header.definitions:
                raise InvalidInput(f"{name[:80]!r} is not a field.{did_you_mean(name, header.definitions)}")
            try:
                # A form sends back what it showed, and 1.234 as we write it is not ambiguous.
                is_shown = name in shown and value == as_text(shown[name])
                kind = header.layout.types.get(name)
                values[name] = shown[name] if is_shown else typed(kind, value, choices=self._choices(name))
            except InvalidInput as error:
                raise InvalidInput(f"{self._name(row)}, {name}: {error.message}") from None
        return values

    def _check_schema(
        self, row: Row, record: JobRecord, answer: dict[str, Any], decided: dict[str, Any], given: dict[str, Any]
    ) -> None:
        """Refuse decided values that break the schema where the model's answer does not."""
        if not (schema := self._header.answer_schema):
            task = self._store.jobs.load(record.job.id).task
            schema = task.answer_schema if task else None
        if schema:
            problems = violations(schema, decided)
            known = violations(schema, answer) if problems else []
            if problems := [it for it in problems if it not in known]:
                raise InvalidInput(f"{self._name(row)}: {problems[0]}.")
        elif not all(isinstance(value, str) and value for value in given.values()):
            raise InvalidInput(f"{self._name(row)}: its answer is a text, so the correction must be one.")

    def _read(self, numbers: Sequence[int]) -> _Found:
        store = self._store
        rows = store.rows.read(self._header.id, numbers)
        if any(row.is_due for row in rows):
            self._assessor.assess(rows)
            rows = store.rows.read(self._header.id, numbers)
        jobs = {record.job.id: record for record in store.jobs.records([row.job_id for row in rows])}
        return {row.number: (row, jobs[row.job_id]) for row in rows if row.job_id in jobs}

    def _input_key(self, row: Row, record: JobRecord) -> str:
        """Name the input of a row that was stored without a key: an extraction's of format 1, or a plain job's."""
        is_whole_document = self._header.kind == "extract" and record.files and "_pages" not in row.columns
        if is_whole_document and self._header.layout.fields:
            return input_key([record.files[0], None])
        return input_key([self._header.id, row.number])

    def _name(self, row: Row) -> str:
        name = self._places.get(row.number) or f"Row {row_label(row.number, bool(self._header.layout.each))}"
        return f"{name} ({row.columns['_file']})" if "_file" in row.columns else name
