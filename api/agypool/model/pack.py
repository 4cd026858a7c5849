"""Several small documents in one run. Pure.

Each document keeps its own job. The first job leads: its first conversation asks about them all. The others wait for
it, then each takes its own answer, or runs by itself if there is no sound one.
"""

from collections import Counter
from collections.abc import Collection
from typing import Any

from agypool.model.base import Model, Stored
from agypool.model.job import Usage
from agypool.model.schema import embedded, violations

MAX_PACK = 50
ENVELOPE = {"type": "object", "properties": {"documents": {"type": "array"}}, "required": ["documents"]}
"""All that the whole answer must be; its parts are validated one by one."""
_ANSWER = "#/properties/documents/items/properties/answer"


class Pack(Model):
    """The prompt with which a pack's leader asks about all its documents, and their ids."""

    prompt: str
    ids: list[str]


class PackMember(Model):
    """A document's place in a pack."""

    leader: str
    id: str


class Unpacked(Stored):
    """The answers of a pack's run, by document id."""

    answers: dict[str, Any]
    choice: tuple[str, str | None] | None = None
    """The model and effort that gave them."""
    share: Usage | None
    """Each document's share of the tokens. The leader also takes the remainder."""


def pack_schema(schema: dict[str, Any], ids: Collection[str]) -> dict[str, Any]:
    kept, answer = embedded(schema, _ANSWER)
    parts = {"id": {"type": "string", "enum": list(ids)}, "answer": answer}
    item = {"type": "object", "properties": parts, "required": list(parts), "additionalProperties": False}
    return kept | ENVELOPE | {"properties": {"documents": {"type": "array", "items": item}}}


def unpack(data: Any, schema: dict[str, Any], ids: Collection[str], usage: Usage | None) -> Unpacked:
    """Split a pack's answer by document. An answer that is missing, doubled or invalid is left out."""
    listed = (data or {}).get("documents", ())
    items = [item for item in listed if isinstance(item, dict) and isinstance(item.get("id"), str)]
    times = Counter(item["id"] for item in items)
    answers = {
        item["id"]: item["answer"]
        for item in items
        if item["id"] in ids and times[item["id"]] == 1 and not violations(schema, item.get("answer"))
    }
    return Unpacked(answers=answers, share=usage and Usage(**{kind: count // len(ids) for kind, count in usage}))
