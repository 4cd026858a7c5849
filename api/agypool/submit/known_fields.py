"""Finds the fields of a job that earlier jobs have answered, so that it asks only for the others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from agypool.model.answer_schema import WHOLE
from agypool.model.base import now
from agypool.model.errors import Conflict, NotFound
from agypool.model.ids import batch_of
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.record import JobRecord, Known, NewJob
from agypool.store import Store


@dataclass
class _Search:
    record: JobRecord
    rows: Iterator[list[str]]
    """The job ids of the input's earlier rows that have not been looked at."""
    lenders: dict[str, Job] = field(default_factory=dict)
    """By field, the job that answered it."""


class KnownFields:
    def __init__(self, store: Store, field_keys: Mapping[str, str]) -> None:
        self._store, self._field_keys = store, field_keys
        self._shared_fields = cache(self._fields_shared_with)

    def fill(self, jobs: Sequence[NewJob]) -> list[NewJob]:
        """End each job whose fields are all known, and tell the others which are. The latest answer counts."""
        wanted = {
            index: new.input
            for index, new in enumerate(jobs)
            if new.input and new.record.question and new.record.job.state is State.QUEUED and not new.record.fresh
        }
        earlier = self._store.reuse.earlier_rows(list(set(wanted.values()))) if self._field_keys else {}
        searches = {at: _Search(jobs[at].record, iter(earlier[key])) for at, key in wanted.items() if earlier.get(key)}
        going = list(searches.values())
        while going:
            going = self._look_further(going)
        return [
            new._replace(record=self._with_fields(searches[index])) if index in searches else new
            for index, new in enumerate(jobs)
        ]

    def _look_further(self, searches: Sequence[_Search]) -> list[_Search]:
        """Read, for each search, the next row that may have a missing field. Give the searches that go on."""
        looks = []
        for search in searches:
            useful = (row for row in search.rows if self._shared_fields(batch_of(row[0])) - search.lenders.keys())
            if row := next(useful, None):
                looks.append((search, row))
        answered: dict[tuple[Any, ...], Job] = {}
        for record in self._store.jobs.records(
            list({job_id for row in {it[0]: it for _, it in looks}.values() for job_id in row})
        ):
            if record.job.state is State.SUCCEEDED and record.job.data is not None:
                answered[record.job.batch, *_request(record)] = record.job
        for search, row in looks:
            if job := answered.get((batch_of(row[0]), *_request(search.record))):
                search.lenders = dict.fromkeys(self._shared_fields(batch_of(row[0])), job) | search.lenders
        return [search for search, _ in looks]

    def _fields_shared_with(self, batch_id: str) -> frozenset[str]:
        with suppress(NotFound, Conflict):  # it is being forgotten, or is a draft
            theirs = self._store.batches.header(batch_id).field_keys
            return frozenset(name for name, key in self._field_keys.items() if theirs.get(name) == key)
        return frozenset()

    def _with_fields(self, search: _Search) -> JobRecord:
        if not search.lenders:
            return search.record
        lenders = {name: search.lenders[name] for name in self._field_keys if name in search.lenders}
        if WHOLE in lenders:
            return search.record.reusing(lenders[WHOLE], now())
        data = {name: job.data[name] for name, job in lenders.items() if name in job.data}
        quotes = {name: job.quotes[name] for name, job in lenders.items() if name in job.quotes}
        if len(lenders) < len(self._field_keys):
            return search.record.replace(known=Known(fields=list(lenders), data=data, quotes=quotes))
        first = next(iter(lenders.values()))
        return search.record.reusing(first.replace(data=data, quotes=quotes, response=""), now())


def _request(record: JobRecord) -> tuple[str | None, str, str | None]:
    return record.question, record.job.model, record.effort
