"""Makes reuse keys. A key is a hash of a document and of all that shapes its answer, so its form never changes."""

from typing import Any

from agypool.model.base import digest


def request_hash(task_json: str, model: str, effort: str | None) -> str:
    """Hash all that shapes an answer, apart from its document."""
    return digest([task_json, model, effort])


def reuse_key(request: str, document: list[Any]) -> str:
    """Join a `request_hash` with what names a document: its hash, its pages and how it is sent."""
    return digest([request, *document], 32)
