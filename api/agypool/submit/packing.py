"""Seating a batch's small documents in packs."""

from collections.abc import Iterator, Sequence

from agypool.model.pack import Pack, PackMember
from agypool.model.record import JobRecord
from agypool.model.spec import MAX_PROMPT_BYTES
from agypool.model.task import Task, fence, fenced

SMALL = 32_000
"""Bytes of text up to which a document may share a run."""
_SEVERAL = (
    "Several unrelated documents follow, each between tags that bear its id. Give one entry for each, with that id, "
    "and fill it from that document alone."
)
_FENCE_BYTES = 100

Stored = tuple[JobRecord, Task | None]


def assign_packs(jobs: Sequence[Stored], texts: Sequence[str | None], instructions: str, size: int) -> list[Stored]:
    """`texts` has each job's document, where that may go in a pack."""
    jobs = list(jobs)
    prompt = f"{instructions}\n{_SEVERAL}"
    places: dict[str, list[int]] = {}
    for index, text in enumerate(texts):
        if text and not jobs[index][0].job.state.ended:
            places.setdefault(text, []).append(index)
    for group in _groups(list(places), size, MAX_PROMPT_BYTES - len(prompt.encode())):
        leader = jobs[places[group[0]][0]][0].job.id
        pack = Pack(prompt=prompt + "".join(fenced("", text) for text in group), ids=list(map(fence, group)))
        for text, index in ((each, place) for each in group for place in places[each]):
            record, task = jobs[index]
            assert task
            task = task.replace(pack_member=PackMember(leader=leader, id=fence(text)))
            if record.job.id == leader:
                jobs[index] = record.replace(leads_pack=True), task.replace(pack=pack)
            else:
                jobs[index] = record.replace(locks=[leader]), task
    return jobs


def _groups(texts: Sequence[str], size: int, room: int) -> Iterator[list[str]]:
    """Of two documents or more."""
    group: list[str] = []
    used = 0
    for text in texts:
        needs = len(text.encode()) + _FENCE_BYTES
        if len(group) == size or used + needs > room:
            yield from [group] * (len(group) > 1)
            group, used = [], 0
        group.append(text)
        used += needs
    yield from [group] * (len(group) > 1)
