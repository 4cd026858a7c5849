"""Makes a row's answer from those of its jobs: it joins parts, splits records, and compares readings. Pure."""

import re
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from agypool.model.answer_schema import CONTINUED, FIRST_PAGE, LAST_PAGE, RECORDS, split_quotes
from agypool.model.finding import Answer, Checked, Finding
from agypool.model.wording import joined_text
from agypool.quality.expressions import show

_FEWEST_COMPOSED_WORDS = 12
"""Two texts of this length are taken to be the model's own sentences, which differ without either being wrong."""


class Combined(NamedTuple):
    answer: Answer
    findings: Sequence[Finding] = ()


def merge(parts: Sequence[Answer]) -> Combined:
    """Join the answers for a document's parts. Lists and long texts follow each other; all else must agree."""
    if len(parts) == 1:
        return Combined(parts[0])
    if isinstance(parts[0].value, str):
        return Combined(Answer(joined_text([(page_range(part.pages), part.value) for part in parts]), {}))
    value: dict[str, Any] = {}
    quotes: dict[str, str] = {}
    findings: dict[str, Finding] = {}
    for part in parts:
        for name, own in part.value.items():
            if _is_absent(value.get(name)) and name in part.quotes:
                quotes[name] = part.quotes[name]
            if _conflicts(value.get(name), own) and name not in findings:
                where = f"pages {page_range(part.pages)} give" if part.pages else "a later part gives"
                message = f"{name} is {show(value[name])}, and {where} {show(own)}"
                findings[name] = Finding(kind="parts", message=message, fields=[name])
            value[name] = _joined(value.get(name), own)
    first, last = parts[0].pages, parts[-1].pages
    return Combined(Answer(value, quotes, first and last and (first[0], last[1])), list(findings.values()))


def records(parts: Sequence[Answer], fields: Sequence[str]) -> list[Combined]:
    """Give the records in the answers for a document's parts. One that runs over the end of a part is joined."""
    groups: list[list[Answer]] = []
    ends_a_part = False
    for part in parts:
        items = part.value[RECORDS]
        for index, item in enumerate(items):
            record = _record(item, part.pages)
            if ends_a_part and not index and _continues(groups[-1], record, item.get(CONTINUED)):
                groups[-1].append(record)
            else:
                groups.append([record])
        ends_a_part = bool(groups)
    return list(map(merge, groups)) or [Combined(Answer(dict.fromkeys(fields), {}))]


def changes(first: Answer, checked: Checked, later: Answer) -> list[Finding]:
    """Doubt a later reading that gets rid of a doubt by losing a value, or changes one that was found as printed."""
    if not (isinstance(first.value, dict) and isinstance(later.value, dict)):
        return []
    doubted = {name for finding in checked.findings for name in finding.fields or first.value}
    printed, found = {re.split(r"[.\[]", path)[0] for path in checked.evidence}, []
    for name, before in first.value.items():
        after = later.value.get(name)
        is_lost = _is_absent(after) and not _is_absent(before) and name in doubted
        is_figure = not isinstance(before, str) or any(map(str.isdigit, before)) or _is_absent(after)
        if is_lost or (name in printed - doubted and is_figure and not same(before, after)):
            path, now, then = _first_difference(name, after, before)
            message = f"{path} is {now}, and the first reading gave {then}"
            found.append(Finding(kind="readings", message=message, fields=[name]))
    return found


def disagreements(own: Sequence[Answer], others: Sequence[Sequence[Answer]]) -> list[list[Finding]]:
    """Give, for each record of a reading, a finding for each field that none of the other readings has alike."""
    if not (comparable := [other for other in others if len(other) == len(own)]):
        message = f"One reading finds {len(own):,} record(s), and another {len(others[0]):,}"
        return [[Finding(kind="readings", message=message)] for _ in own]
    return [
        list(_differences(answer.value, [other.value for other in rest]))
        for answer, *rest in zip(own, *comparable, strict=True)
    ]


def same(first: Any, second: Any) -> bool:
    """Tell whether two values say the same, whatever their case, spacing and full stops."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(same(first.get(name), second.get(name)) for name in first.keys() | second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(same, first, second, strict=True))
    if isinstance(first, str) and isinstance(second, str):
        return _bare(first) == _bare(second) or _are_sentences(first, second)
    return bool(first == second) or (_is_absent(first) and _is_absent(second))


def page_range(pages: tuple[int, int] | None) -> str:
    return f"{pages[0]}-{pages[1]}" if pages else ""


def _differences(own: Mapping[str, Any], others: Sequence[Mapping[str, Any]]) -> Iterator[Finding]:
    for name in {**own, **others[0]}:
        if not any(same(own.get(name), other.get(name)) for other in others):
            path, first, second = _first_difference(name, own.get(name), others[0].get(name))
            message = f"{path} is {first}, and another reading gives {second}"
            yield Finding(kind="readings", message=message, fields=[name])


def _first_difference(path: str, first: Any, second: Any) -> tuple[str, str, str]:
    if isinstance(first, list) and isinstance(second, list):
        if len(first) != len(second):
            return path, f"{len(first):,} item(s)", f"{len(second):,}"
        at = next(at for at in range(len(first)) if not same(first[at], second[at]))
        return _first_difference(f"{path}[{at}]", first[at], second[at])
    if isinstance(first, dict) and isinstance(second, dict):
        name = next(name for name in first | second if not same(first.get(name), second.get(name)))
        return _first_difference(f"{path}.{name}", first.get(name), second.get(name))
    return path, show(first), show(second)


def _record(item: dict[str, Any], part: tuple[int, int] | None) -> Answer:
    value, quotes = split_quotes({name: item[name] for name in item if name not in (FIRST_PAGE, LAST_PAGE, CONTINUED)})
    first = int(item.get(FIRST_PAGE) or 0)
    last = max(int(item.get(LAST_PAGE) or 0), first)
    if part and 0 < first < part[0]:  # The model counted from the start of its part.
        first, last = first + part[0] - 1, last + part[0] - 1
    if part and not part[0] <= first <= part[1]:
        return Answer(value, quotes, part)
    return Answer(value, quotes, (first, min(last, part[1]) if part else last) if first > 0 else None)


def _continues(earlier: Sequence[Answer], record: Answer, is_continued: bool | None) -> bool:
    """Tell whether a part's first record is the rest of the one before. Two whole records differ in some value."""
    if is_continued is not None:
        return is_continued
    return not any(_conflicts(each.value, record.value) for each in earlier)


def _conflicts(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return any(_conflicts(first.get(name), inner) for name, inner in second.items())
    is_list = isinstance(first, list) and isinstance(second, list)
    return not (is_list or _is_absent(first) or _is_absent(second) or same(first, second))


def _joined(first: Any, second: Any) -> Any:
    if isinstance(first, list) and isinstance(second, list):
        first += second  # in place, or a thousand parts would be copied a thousand times
        return first
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {name: _joined(first.get(name), inner) for name, inner in second.items()}
    if _are_sentences(first, second) and _bare(second) not in _bare(first):
        return f"{first}\n\n{second}"
    if _is_absent(first) and second is not None:
        return deepcopy(second)
    return first


def _bare(text: str) -> str:
    return re.sub(r"\s|[.,](?![0-9])", "", text.casefold())


def _are_sentences(*values: Any) -> bool:
    return all(isinstance(value, str) and len(value.split()) >= _FEWEST_COMPOSED_WORDS for value in values)


def _is_absent(value: Any) -> bool:
    return value is None or value in ("", [])
