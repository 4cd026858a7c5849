"""Finds names and other texts, which a page may wrap and a model may reorder, and tells when a name is cut."""

import re
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

from agypool.quality.document import Document
from agypool.quality.layout import Span
from agypool.quality.plain_text import plain, words_of
from agypool.quality.vocabulary import BEFORE_A_NAME, LEGAL_FORMS, SHORT_FORMS

_MOST_TRIES, _MOST_WRAPPED_ROWS = 20, 12
_MOST_ROWS_FOR_MISREADINGS, _LEAST_LIKENESS = 300, 0.88
_LONG_FORMS = {short: long for long, short in SHORT_FORMS.items()}
_NAME_WORD = r"[^\W\d_][\w&'-]*"
_JOINT = r"(?:-|\s(?:&\s)?)"
_WORD_BEFORE = re.compile(rf"({_NAME_WORD}){_JOINT}\Z")
_WORDS_AFTER = re.compile(rf"(?:{_JOINT}{_NAME_WORD}){{1,4}}")


def find_text(document: Document, text: str) -> Sequence[Span]:
    """Find a text. Of one that wraps in its column, with other columns between its lines, give the first line."""
    if spans := document.find(text):
        return spans
    key, layout, found = document.key(text), document.layout, []
    for start, _ in document.find(" ".join(text.split()[:1]))[:_MOST_TRIES]:
        first = start, layout.cell_at(start).end
        if key.startswith(head := document.key(document.words(first))):
            rest = document.key(document.words(*layout.column(first, _MOST_WRAPPED_ROWS)))
            found += [first] if (head + rest).startswith(key) else []
    return found


def find_name(document: Document, name: str) -> Sequence[Span]:
    """Find a name, also with its words shortened or in another order, or with a letter that OCR misread."""
    for forms in ({}, SHORT_FORMS, _LONG_FORMS):
        if spans := find_text(document, _respelled(name, forms)):
            return spans
    words, layout = words_of(name), document.layout
    for start, _ in min(map(document.find, words), key=len, default=[])[:_MOST_TRIES]:
        if set(words) <= set(words_of(document.words(cell := layout.cell_at(start)))):
            return [(cell.start, cell.end)]
    key = document.key(name)
    for row in layout.rows[:_MOST_ROWS_FOR_MISREADINGS] if document.is_ocr else ():
        for cell in row:
            spans = [found.span() for found in re.compile(r"\S+").finditer(document.text, cell.start, cell.end)]
            for (start, _), (_, end) in zip(spans, spans[len(name.split()) - 1 :], strict=False):
                likeness = SequenceMatcher(None, key, document.key(document.text[start:end]))
                if likeness.real_quick_ratio() >= _LEAST_LIKENESS and likeness.ratio() >= _LEAST_LIKENESS:
                    return [(start, end)]
    return []


def _respelled(name: str, forms: Mapping[str, str]) -> str:
    return re.sub(r"\w+|&", lambda word: f" {forms[low]} " if (low := word[0].lower()) in forms else word[0], name)


def cut_name(document: Document, name: str, spans: Sequence[Span]) -> Span | None:
    """Give the longer name of which this one is a piece wherever it stands. Leaving off a legal form is no cut.

    A word beside a name may as well be a label. So it counts only in a company's name, or if it is there each time.
    """
    # A name that runs into other letters, as in a web address, shows nothing either way.
    apart = [span for span in spans[:_MOST_TRIES] if " " in document.words(span) or " " not in name.strip()]
    wholes = [_whole_name(document, span) for span in apart]
    if not apart or any(whole == span for whole, span in zip(wholes, apart, strict=True)):
        return None
    names = [tuple(words_of(document.words(whole))) for whole in wholes]
    following = words_of(document.text[wholes[0][1] : document.layout.cell_at(wholes[0][1] - 1).end][:20])[:1]
    has_lost_its_start = wholes[0][0] < apart[0][0]
    is_company = not LEGAL_FORMS.isdisjoint([*names[0], *following] if has_lost_its_start else names[0][-1:])
    return wholes[0] if is_company or (len(names) > 1 and len(set(names)) == 1) else None


def _whole_name(document: Document, span: Span) -> Span:
    (start, end), text, layout = span, document.text, document.layout
    first, last = layout.cell_at(start).start, layout.cell_at(end - 1).end
    before = _WORD_BEFORE.search(text, max(first, start - 40), start)
    if before and before[1][0].isupper() and plain(before[1]) not in BEFORE_A_NAME:
        start = before.start()
    if after := _WORDS_AFTER.match(text, end, last):
        words = list(re.finditer(_NAME_WORD, after[0]))
        form = next((at for at, word in enumerate(words) if _is_legal_form(word[0])), None)
        if form and not _is_legal_form(text[span[0] : end].split()[-1]):
            end += words[form].end()
        elif form is None and words[0][0][0].isupper() and not text.startswith(":", after.end()):
            end += words[0].end()
    return start, end


def _is_legal_form(word: str) -> bool:
    return word[0].isupper() and plain(word) in LEGAL_FORMS
