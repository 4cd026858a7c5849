"""What a job asks the model for, and what it keeps of the answer. Pure."""

from datetime import datetime
from typing import Any

from agypool.model.answer_schema import split_quotes, with_quotes, without_fields
from agypool.model.outcome import State
from agypool.model.record import JobRecord
from agypool.model.task import Task


def asked_schema(record: JobRecord, task: Task) -> dict[str, Any] | None:
    """Give the task's schema without the fields that are known, and with quotes if it asks for them."""
    schema = task.answer_schema
    if schema and record.known:
        schema = without_fields(schema, record.known.fields)
    return with_quotes(schema) if schema and task.asks_for_quotes else schema


def answered(record: JobRecord, task: Task, data: Any, response: str | None, at: datetime) -> JobRecord:
    """End the job with an answer to `asked_schema`. Its `data` is then an answer to the task's own schema."""
    data, quotes = split_quotes(data) if task.asks_for_quotes else (data, {})
    if (known := record.known) and task.answer_schema:
        data = {name: value for name, value in data.items() if name not in known.fields} | known.data
        data = {name: data[name] for name in task.answer_schema["properties"] if name in data}
        quotes = {name: text for name, text in quotes.items() if name not in known.fields} | known.quotes
    ended = record.with_job(state=State.SUCCEEDED, data=data, quotes=quotes, response=response, ended_at=at)
    return ended.replace(known=None)
