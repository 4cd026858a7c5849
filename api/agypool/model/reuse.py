"""Makes reuse keys. A key is a hash of a document and of all that shapes its answer, so its form never changes."""

from typing import Any

from agypool.model.base import digest


def request_hash(task_json: str, model: str, effort: str | None) -> str:
    """Hash all that shapes an answer, apart from its document."""
    return digest([task_json, model, effort])


def reuse_key(request: str, document: list[Any]) -> str:
    """Join a `request_hash` with what names a document: its hash, its pages and how it is sent."""
    return digest([request, *document], 32)


def input_key(content: list[Any]) -> str:
    """Hash what a row is about, whatever is asked of it: for a document, its hash and its pages."""
    return digest(content, 24)
