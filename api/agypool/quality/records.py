"""Finds the records of a document that its answers leave out, by their labels, which recur with other values."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from agypool.quality.document import Document
from agypool.quality.labels import label_of
from agypool.quality.layout import Span
from agypool.quality.plain_text import plain
from agypool.quality.search import Search
from agypool.quality.values import Kind, Value
from agypool.quality.vocabulary import CONTINUED, HEADING, ID_LABELS, SECTION, TOTAL_LINE

_LABEL = re.compile(r"[^\W\d_][^0-9]*\Z")
_FIRST_WORD = re.compile(r"[\s:.#]*(\S.{0,30})")
_LABELLED_ID = re.compile(rf"(?:{'|'.join(ID_LABELS)})[ .:#]+(?P<id>[a-z/-]*[0-9][\w/-]{{2,}})")
_MOST_MODELS, _HEADING_ROWS, _SECTION_ROWS = 3, 25, 6


def other_records(document: Document, records: Sequence[Mapping[Value, Span]]) -> list[int]:
    """Give an offset in each record that none of these is. A record is given as the places of its values."""
    return _by_labels(document, records) or _by_headings(document, records) or _by_totals(document, records)


def _by_labels(document: Document, records: Sequence[Mapping[Value, Span]]) -> list[int]:
    search, fields = Search(document), dict[str, list[tuple[Value, Span]]]()
    for record in records:
        for value, span in record.items():
            if value.must_be_printed and not value.item:
                fields.setdefault(value.path, []).append((value, span))
    others: dict[Value, list[int]] = {}
    repeated = 0
    for placed in fields.values():
        if labels := {label for _, span in placed[:_MOST_MODELS] if (label := _label(document, span))}:
            values = {value.content: value for value, _ in placed}.values()
            answered = {document.layout.cell_at(start).start for it in values for start, _ in search.find(it).spans}
            starts = {start for label in labels for start in _after(document, *label, placed[0][0].kind)}
            # Under another heading, a label belongs to another part of the same record.
            sections = {"", *(_section(document, span[0]) for _, span in placed)}
            starts = {start for start in starts if _section(document, start) in sections}
            others[placed[0][0]] = sorted(it for it in starts if document.layout.cell_at(it).start not in answered)
            repeated += len(starts) > len(records)
    ids = [starts for value, starts in others.items() if value.kind is Kind.ID]
    differing = [starts for starts in others.values() if starts]
    # One label may recur in one record, as a seller's and a buyer's number do. In several records most labels do.
    if 2 * repeated <= len(others) or (ids and not any(ids)) or not differing:
        return []
    first = min(filter(None, ids), key=len) if ids else min(differing, key=len)
    if len(differing) > 1:
        return first
    pages = {document.layout.page_at(span[0]) for record in records for span in record.values()}
    is_elsewhere = repeated > 1 or not pages.issuperset(map(document.layout.page_at, first))
    return first if ids and is_elsewhere else []


def _section(document: Document, offset: int) -> str:
    """Give the heading above a value, such as `Ship to` or `Previous bill`."""
    layout = document.layout
    own, row = layout.cell_at(offset), layout.rows[layout.row_at(offset)]
    at = bisect_left(row, own.box[0], key=lambda cell: cell.box[0])
    above = (it for cell in (own, *row[max(at - 1, 0) : at]) for it in layout.column(cell[:2], -_SECTION_ROWS))
    return next((document.key(document.words(it)) for it in above if SECTION.fullmatch(document.plain, *it[:2])), "")


def _label(document: Document, span: Span) -> tuple[str, bool] | None:
    """Give a value's label, if that starts a cell, and whether it stands above the value."""
    layout, places = document.layout, label_of(document, span)
    if places and _LABEL.match(label := document.words(*places)):
        return label, layout.row_at(places[0][0]) != layout.row_at(span[0])
    return None


def _after(document: Document, label: str, is_above: bool, kind: Kind) -> Iterator[int]:
    """Give the start of what follows each use of a label, if that could be a value of this kind."""
    layout = document.layout
    for start, end in document.find(label):
        cell = layout.cell_at(end - 1)
        if document.key(document.text[layout.cell_at(start).start : start][-20:]):
            continue
        row = layout.rows[layout.row_at(end - 1)]
        beside = (other for other in row if other.box[0] > cell.box[0])
        following = layout.column((start, end), 1) if is_above else beside
        for first, last in [(end, cell.end), *((other.start, other.end) for other in islice(following, 2))]:
            if document.key(text := document.plain[first : min(last, first + 40)]):
                found = _FIRST_WORD.match(text)
                if found and (
                    kind is Kind.NAME or re.match(r"\S*\s?\S*[0-9]" if kind is not Kind.ID else r"\S*[0-9]", found[1])
                ):
                    yield first + found.start(1)
                break


def _by_headings(document: Document, records: Sequence[Mapping[Value, Span]]) -> list[int]:
    """Find the pages that open with another invoice's number, whatever their layout and the fields asked for."""
    layout, headings = document.layout, dict[str, list[int]]()
    for first, last in zip(layout.first_rows, layout.first_rows[1:], strict=False):
        found: dict[str, int] = {}
        for row in layout.rows[first : min(last, first + _HEADING_ROWS)]:
            for at, cell in enumerate(row[:10]):
                text = " ".join(document.plain[start : min(end, start + 80)] for start, end, _ in row[at : at + 3])
                if heading := HEADING.match(text) or (
                    not found and _is_titled(document, first) and _LABELLED_ID.match(text)
                ):
                    found[document.key(heading["id"])] = cell.start
        if len(found) == 1:  # A page with several is a list of invoices, as in a reminder.
            [(number, start)] = found.items()
            headings.setdefault(number, []).append(start)
    if len(headings) <= len(records):
        return []
    starts = sorted(each[0] for each in headings.values())
    pages = [layout.page_at(start) for start in starts]
    answered = set()
    for record in records:
        last_page = max((layout.page_at(span[0]) for value, span in record.items() if value.must_be_printed), default=0)
        answered.add(max(bisect_right(pages, last_page) - 1, 0))
    return [start for index, start in enumerate(starts) if index not in answered]


def _by_totals(document: Document, records: Sequence[Mapping[Value, Span]]) -> list[int]:
    """Find the pages that stand alone as a receipt does, with one date and a total that the records' pages lack."""
    layout, days = document.layout, defaultdict(set)
    places = [(value, span) for record in records for value, span in record.items() if value.must_be_printed]
    totals = [span for value, span in places if value.is_amount and not value.item][:_MOST_MODELS]
    labels = {label for span in totals if (label := _label(document, span)) and TOTAL_LINE.search(plain(label[0]))}
    own = {layout.page_at(span[0]) for _, span in places}
    if not labels or len(own) == len(document.pages):
        return []
    for date in document.dates:
        if date.year is not None:
            days[layout.page_at(date.start)].add(document.plain[date.start : date.end])
    own_days = {day for page in own for day in days[page]}
    own_sizes = {size for it in document.figures if layout.page_at(it.start) in own for size in it.sizes}
    ids = {value.content for value, _ in places if value.kind is Kind.ID}
    tied = own | {layout.page_at(start) for it in ids for start, _ in document.find(it)}
    tied |= {layout.page_at(found.start()) for found in CONTINUED.finditer(document.plain)}
    others = {}
    for start in sorted(start for label in labels for start in _after(document, *label, Kind.NUMBER)):
        page, row = layout.page_at(start), document.figures_by_row.get(layout.row_at(start))
        is_dated = len(days[page]) == 1 and own_days and own_days.isdisjoint(days[page])
        if page not in tied and is_dated and row and own_sizes.isdisjoint(row[-1].sizes):
            others[page] = start
    return list(others.values())


def _is_titled(document: Document, row: int) -> bool:
    """Tell whether a page's first row is only a word such as `INVOICE`, so that a plain `Number:` is its number."""
    return bool(HEADING.match(f"{plain(document.words(*document.layout.rows[row][:3]))} 000"))
