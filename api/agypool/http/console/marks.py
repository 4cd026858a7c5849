"""Works out what the review screen marks in a row's source, and where it opens."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from agypool.http.console.formats import blocks
from agypool.http.console.row_form import Entry
from agypool.model.finding import Evidence, Finding, is_within
from agypool.reports.review_queries import RowView, row_pages

_NAMED_PAGE = re.compile(r"\bpages? ([0-9]{1,6})\b")


class Mark(NamedTuple):
    id: int
    evidence: Evidence
    is_doubted: bool
    is_near: bool
    """The value was not found, so this is a figure like it, the field's label, or the line of its item."""


class Marks:
    def __init__(self, view: RowView, entries: Sequence[Entry]) -> None:
        self._view, by_name = view, {entry.name: entry for entry in entries}
        self.doubted: dict[str, list[str]] = {}
        """The reasons, by the path of the input that each is about."""
        self.row_reasons = [it.message for it in view.result.findings if by_name.keys().isdisjoint(it.fields)]
        # A corrected value has no evidence, but the place that the model read is still the one to look at.
        own = {path: found for path, found in view.row.evidence.items() if "[" not in path} | view.result.evidence
        near: dict[str, Evidence] = {}
        for finding in view.result.findings:
            for entry in (by_name[name] for name in finding.fields if name in by_name):
                self.doubted.setdefault(path := _doubted(finding, entry), []).append(finding.message)
                if path not in own and (place := _item_line(path, own) or view.source.labels.get(entry.name)):
                    near[path] = place
        self.by_path = {
            path: Mark(index, evidence, path in self.doubted, path in near)
            for index, (path, evidence) in enumerate((own | near).items())
        }
        every = [path for entry in entries for path in _paths(entry)]
        self.opening = next(iter(self.doubted or [path for path in every if path in self.by_path] or every), "")

    def reasons(self, path: str) -> list[str]:
        """Give the reasons that belong beside a field, or beside one item of a list."""
        return [message for at, messages in self.doubted.items() if is_within(at, path) for message in messages]

    def page(self, wanted: int | None) -> int:
        """Give the page to show: the wanted one, or else the likeliest place of what is doubted."""
        result, parts = self._view.result, self._view.source.parts
        mark, own_pages = self.by_path.get(self.opening), row_pages(result)
        marked = [mark.evidence["page"]] if mark else []
        named = [int(found[1]) for it in result.findings if (found := _NAMED_PAGE.search(it.message))]
        others = [each.evidence["page"] for each in self.by_path.values()]
        pages = [*(marked + named if self.doubted else named + marked), *others[-1:], *(own_pages or (1,))]
        page = wanted or pages[0]
        return min((min(max(page, it.first), it.last) for it in parts), key=lambda near: abs(near - page), default=1)

    def marked_text(self, text: str) -> Iterator[list[tuple[str, list[Mark]]]]:
        """Cut a text into blocks, and each into pieces with the marks that cover them."""
        starting: dict[int, list[Mark]] = defaultdict(list)
        for mark in self.by_path.values():
            starting[mark.evidence["start"]].append(mark)
        edges = {*starting, *(mark.evidence["end"] for mark in self.by_path.values())}
        start, covering = 0, list[Mark]()
        for block in blocks(text):
            end, pieces = start + len(block), []
            for left, right in pairwise(sorted({start, end, *(edge for edge in edges if start < edge < end)})):
                covering = [mark for mark in (*covering, *starting.get(left, ())) if mark.evidence["end"] > left]
                pieces.append((text[left:right], covering))
            yield pieces
            start = end


def _doubted(finding: Finding, entry: Entry) -> str:
    """Pick a field's input. A reason begins with its value's path; a list that stops short goes on at its end."""
    line = max(len(entry.lines) - 1, 0) if finding.kind == "incomplete" else 0
    return next((path for path in _paths(entry) if finding.message.startswith(f"{path} ")), entry.path(line, 0))


def _item_line(path: str, evidence: Mapping[str, Evidence]) -> Evidence | None:
    """Give the line on which another value of the same item stands."""
    item = path[: path.rfind("]") + 1]
    found = next((each for at, each in evidence.items() if item and is_within(at, item)), None)
    return found | {"box": (0.03, found["box"][1], 0.97, found["box"][3])} if found and "box" in found else found


def _paths(entry: Entry) -> list[str]:
    columns = range(len(entry.columns) or 1)
    return [entry.path(line, column) for line in range(len(entry.lines) or 1) for column in columns]
