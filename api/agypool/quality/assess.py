"""Runs all the checks on a document's answers. The model never hears of a check, so it cannot make an answer fit."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from agypool.model.finding import Answer, Checked, Finding
from agypool.model.page_text import Page
from agypool.quality.checks import Check
from agypool.quality.completeness import Tables
from agypool.quality.conversion import name_pages, skipped_pages
from agypool.quality.document import Document
from agypool.quality.records import other_records
from agypool.quality.rules import Rules as Rules
from agypool.quality.values import Kind, is_blank
from agypool.quality.verify import Verified, Verifier, shared_fields


def needs_document(answers: Sequence[Answer]) -> bool:
    return not all(is_blank(answer.value) for answer in answers)


def check_answers(rules: Rules, answers: Sequence[Answer], pages: Sequence[Page]) -> list[Checked]:
    """Check each answer. Without `pages` there is no document, and only the answer itself is looked at."""
    records = [answer for answer in answers if isinstance(answer.value, Mapping) and pages]
    against_document = iter(_check_fields(rules, records, Document(pages)) if records else ())
    results = []
    for answer in answers:
        if isinstance(answer.value, Mapping):
            findings, evidence, is_unchecked = next(against_document, Checked([], {}))
            results.append(Checked([*_own_findings(rules, answer.value), *findings], evidence, is_unchecked))
        else:
            results.append(_check_text(answer.value, pages) if isinstance(answer.value, str) else Checked([], {}))
    return results


def _own_findings(rules: Rules, data: Mapping[str, Any]) -> Iterator[Finding]:
    is_empty = is_blank(data) and (not data or None in data.values())
    # Some pages of a long document rightly have none of the fields.
    if is_empty and not rules.is_part:
        yield Finding(kind="empty", message="No field was found in the document")
        return
    for field in rules.require:
        if is_blank(data.get(field)):
            message = f"{field} is required, and has no value"
            yield Finding(kind="require", message=message, fields=[field], rule=f"require {field}")
    for check in () if is_empty else _checks(rules.checks, rules.fields):
        if problem := check.problem(data):
            yield Finding(kind="check", message=problem, fields=check.fields, rule=f"check {check.expression}")


@lru_cache(maxsize=16)
def _checks(expressions: tuple[str, ...], fields: tuple[str, ...]) -> list[Check]:
    return [Check(expression, fields) for expression in expressions]


def _check_text(text: str, pages: Sequence[Page]) -> Checked:
    if len(pages) < 2:
        return Checked([], {})
    skipped = skipped_pages(text, pages)
    findings = [Finding(kind="skipped", message=f"The text lacks {name_pages(skipped)}")] if skipped else []
    return Checked(findings, {}, is_unchecked=any(map(_is_scan, pages)))


def _check_fields(rules: Rules, answers: Sequence[Answer], document: Document) -> list[Checked]:
    if not document.layout.rows:
        return [_without_text(rules, answer.value) for answer in answers]
    verifier, tables = Verifier(document, rules), Tables(document)
    shared = shared_fields([answer.value for answer in answers]) if rules.has_records else set()
    results = [verifier.verify(answer, shared) for answer in answers]
    has_scans = any(map(_is_scan, document.pages))
    taken = _taken_rows(document, results) if rules.has_records else None
    for result in results:
        result.findings += list(_short_lists(document, tables, result, taken))
        result.is_unchecked |= has_scans and (bool(result.lists) or rules.has_records)
        if not rules.has_records and result.places and (others := other_records(document, [result.places])):
            message = f"The document seems to hold {len(others) + 1:,} records{_where(document, others)}. Use --each"
            result.findings.append(Finding(kind="records", message=message))
    if rules.has_records:
        for index in () if has_scans else verifier.repeated_records([answer.value for answer in answers]):
            message = "This record is given more often than it is printed"
            results[index].findings.append(Finding(kind="records", message=message))
        _add_missed_records(document, tables, results)
    return [Checked(result.findings, result.evidence, result.is_unchecked) for result in results]


def _without_text(rules: Rules, data: Mapping[str, Any]) -> Checked:
    findings = [
        Finding(kind="verify", message=f"There is no text to verify {field} against", fields=[field])
        for field in rules.verify
        if not is_blank(data.get(field))
    ]
    return Checked(findings, {}, is_unchecked=not is_blank(data))


def _is_scan(page: Page) -> bool:
    return page.is_unread and len(page.text) < 100


def _taken_rows(document: Document, results: Sequence[Verified]) -> list[int]:
    places = (place for result in results for place in result.places.items())
    return sorted({document.layout.row_at(start) for value, (start, _) in places if value.kind is not Kind.COMPOSED})


def _short_lists(
    document: Document, tables: Tables, result: Verified, of_records: list[int] | None
) -> Iterator[Finding]:
    """Check an answer's lists. `of_records` has the rows of all records' values, between which a record's list lies."""
    doubted = {field for finding in result.findings for field in finding.fields}
    for (field, path), items in result.lists.items():
        rows, own = document.layout.rows_in(result.window), tables.rows_of(items)
        taken = _taken_rows(document, [result])
        if of_records and own:
            before, after = bisect_left(of_records, min(own)), bisect_right(of_records, max(own))
            first = max(rows.start, of_records[before - 1] + 1 if before else 0)
            rows = range(first, min(rows.stop, of_records[after] + 1) if after < len(of_records) else rows.stop)
            taken = of_records[before : after + 1]
        if field not in doubted and (gap := tables.gap(items, set(taken), rows)):
            more = "1 more line looks like an item" if gap.lines == 1 else f"{gap.lines:,} more lines look like items"
            message = f"{path} may be incomplete: {more}{_where(document, [gap.offset], ', from ')}"
            yield Finding(kind="incomplete", message=message, fields=[field])


def _add_missed_records(document: Document, tables: Tables, results: list[Verified]) -> None:
    """Doubt the record after which others seem to be left out, or the first if they come before it."""
    placed = sorted((result for result in results if result.places), key=_start)
    missed = other_records(document, [result.places for result in placed]) if placed else []
    rows = [result.places for result in placed]
    if rows and not missed and not any(result.lists for result in placed) and all(map(tables.is_one_row, rows)):
        gap = tables.gap(rows, set(_taken_rows(document, placed)), range(len(document.layout.rows)))
        missed = [gap.offset] * gap.lines if gap else []
    starts, after = [_start(result) for result in placed], defaultdict(list)
    for offset in missed:
        after[max(bisect_right(starts, offset) - 1, 0)].append(offset)
    for index, offsets in after.items():
        count = "A record near this one seems" if len(offsets) == 1 else f"{len(offsets):,} records near this one seem"
        placed[index].findings.append(
            Finding(kind="records", message=f"{count} to be missing{_where(document, offsets)}")
        )


def _start(result: Verified) -> int:
    """Give where a record is. A value from a common heading stands outside it, so the middle one counts."""
    return sorted(start for start, _ in result.places.values())[len(result.places) // 2]


def _where(document: Document, offsets: Sequence[int], joint: str = ", see ") -> str:
    return joint + name_pages([document.page_of(at).number for at in offsets]) if len(document.pages) > 1 else ""
