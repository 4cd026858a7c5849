"""Puts a batch's small documents or prompts in packs."""

from collections.abc import Iterator, Sequence

from agypool.model.pack import Pack, PackMember
from agypool.model.record import NewJob
from agypool.model.spec import MAX_PROMPT_BYTES
from agypool.model.task import document_tag, with_document

SMALL = 32_000
"""A document may share a run if its text has at most this many bytes."""
SEVERAL_DOCUMENTS = (
    "Several unrelated documents follow, each between tags that bear its id. Give one entry for each, with that id, "
    "and fill it from that document alone."
)
SEVERAL_REQUESTS = (
    "Several unrelated requests follow, each between tags that bear its id. Give one entry for each, with that id, "
    "and answer it as if it stood alone."
)
_FENCE_BYTES = 100


def assign_packs(jobs: Sequence[NewJob], texts: Sequence[str | None], prompt: str, size: int) -> list[NewJob]:
    """Put jobs in packs of up to `size` documents. `texts` has each job's document, if that may go in a pack."""
    jobs = list(jobs)
    # The documents of a pack are all asked for the same fields.
    by_known_fields: dict[tuple[str, ...], dict[str, list[int]]] = {}
    for index, text in enumerate(texts):
        if text and not (record := jobs[index].record).job.state.ended:
            indexes = by_known_fields.setdefault(tuple(record.known.fields if record.known else ()), {})
            indexes.setdefault(text, []).append(index)
    for indexes in by_known_fields.values():
        _pack(jobs, indexes, prompt, size)
    return jobs


def _pack(jobs: list[NewJob], indexes: dict[str, list[int]], prompt: str, size: int) -> None:
    """Replace the jobs at these indexes, which are given by their texts, with members of packs."""
    groups = _groups(list(indexes), size, MAX_PROMPT_BYTES - len(prompt.encode()))
    for group in (group for group in groups if len(group) > 1):
        leader = jobs[indexes[group[0]][0]].record.job.id
        pack = Pack(
            prompt=prompt + "".join(with_document("", text) for text in group), ids=list(map(document_tag, group))
        )
        for text in group:
            for index in indexes[text]:
                jobs[index] = _as_member(jobs[index], PackMember(leader=leader, id=document_tag(text)), pack)


def _as_member(new: NewJob, member: PackMember, pack: Pack) -> NewJob:
    assert new.task
    if new.record.job.id == member.leader:
        record = new.record.replace(leads_pack=True, pack_size=len(pack.ids))
        return new._replace(record=record, task=new.task.replace(pack_member=member, pack=pack))
    return new._replace(record=new.record.replace(locks=[member.leader]), task=new.task.replace(pack_member=member))


def _groups(texts: Sequence[str], size: int, room: int) -> Iterator[list[str]]:
    """Cut the texts into groups of at most `size`, each of which fits in `room` bytes."""
    group: list[str] = []
    used = 0
    for text in texts:
        needed = len(text.encode()) + _FENCE_BYTES
        if len(group) == size or used + needed > room:
            yield group
            group, used = [], 0
        group.append(text)
        used += needed
    yield group
