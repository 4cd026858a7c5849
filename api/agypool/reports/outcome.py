"""Tells what callers get for a row: its job's answer or error, with the findings and a person's decision. Pure."""

from typing import Any

from agypool.model import decision as decisions
from agypool.model.batch import BatchHeader
from agypool.model.finding import TEXT_FIELD, is_within
from agypool.model.job import Job
from agypool.model.outcome import State
from agypool.model.row import Result, Row, status_of


def result_of(header: BatchHeader, row: Row, job: Job) -> Result:
    """Join a row with the job whose answer stands for it."""
    columns, decision = row.columns or {"key": job.key}, row.decision
    tokens = job.usage.total_tokens if job.usage else None
    tokens = row.standing.get("tokens", tokens) if row.standing else tokens
    # The job was read after the row, and may have been retried since.
    if row.status == "pending" or not job.state.ended:
        return Result(job, columns, "pending", number=row.number, tokens=tokens, version=row.version)
    if job.error and not (decision and decisions.stands_alone(decision, header.definitions)):
        error = f"{job.error.code}: {job.error.message}"
        return Result(job, columns, "failed", error, number=row.number, tokens=tokens, version=row.version)
    value, findings, evidence, reviewed = model_answer(header, row, job), row.findings, row.evidence, None
    if decision and decision.fields:
        decided = decisions.apply(decision, as_fields(value), findings, row.broken, header.definitions)
        values, findings, reviewed, replaced = decided
        value = values if isinstance(value, dict) else values[TEXT_FIELD]
        evidence = {path: found for path, found in evidence.items() if not any(is_within(path, it) for it in replaced)}
    return Result(
        job,
        columns,
        status_of(findings),
        "; ".join(finding.message for finding in findings) if findings else None,
        value,
        row.number,
        findings,
        evidence,
        reviewed,
        row.checked == "unchecked" and not (findings or reviewed),
        tokens,
        row.version,
        [it.message for it in row.broken if it not in findings] if reviewed == "corrected" else [],
    )


def model_answer(header: BatchHeader, row: Row, job: Job) -> Any:
    """Give the row's answer before any decision. That of a failed row has no values."""
    if job.state is not State.SUCCEEDED:
        return dict.fromkeys(header.layout.fields) or None
    if row.standing and "value" in row.standing:
        return row.standing["value"]
    return job.response if job.data is None else job.data


def as_fields(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {TEXT_FIELD: value}
