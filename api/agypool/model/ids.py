"""Makes and reads the ids of jobs and batches."""

import re
import secrets

from agypool.model.base import digest


def new_job_id(key: str | None = None) -> str:
    """Make a job's id. A key always gives the same id, so two submitters of one key cannot both create the job."""
    return f"j-{digest(key) if key else secrets.token_hex(8)}"


def new_batch_id() -> str:
    return f"b-{secrets.token_hex(5)}"


def row_job_id(batch_id: str, row_number: int, index: int = 0) -> str:
    """Make the id of a row's first job, or of a later one. Rows count from 1."""
    return f"j-{batch_id[2:]}-{row_number}" + (f"-{index + 1}" if index else "")


def batch_of(job_id: str) -> str:
    """Give the id of the batch that a row's job is in."""
    return f"b-{job_id.split('-')[1]}"


def row_number(job_id: str) -> int | None:
    """Give the number of the row that a job answers, or None for a job in no batch."""
    parts = job_id.split("-")
    return int(parts[2]) if len(parts) > 2 else None


def is_job_id(text: str) -> bool:
    return bool(re.fullmatch(r"j-[\w-]+", text, re.ASCII))


def is_batch_id(text: str) -> bool:
    return bool(re.fullmatch(r"b-[0-9a-f]+", text))
