"""Runs the checks on an answer and a document, in this process."""

from agypool.documents.pages import read_pages
from agypool.model.finding import Answer
from agypool.model.page_text import Page
from agypool.quality.assess import Rules, check_answers
from support.pdfs import text


def page_texts(content):
    return [page.text for page in read_pages(content)]


def pages_of(document):
    """A document is a file's bytes, a text, or a list of pages."""
    pages = (
        read_pages(document) if isinstance(document, bytes) else [document] if isinstance(document, str) else document
    )
    return [(it if isinstance(it, Page) else Page(it))._replace(number=number) for number, it in enumerate(pages, 1)]


def check(value, document, quotes=None, **rules):
    fields = tuple(value) if isinstance(value, dict) else ()
    return check_answers(Rules(fields, **rules), [Answer(value, quotes or {})], pages_of(document))[0]


def doubts(value, document, quotes=None, **rules):
    return [finding.message for finding in check(value, document, quotes, **rules).findings]


def table(*rows, columns=(72, 300, 380, 460), top=760):
    """A page's content, drawn column by column, so that its text layer has no row in one piece."""
    cells = [(x, top - 16 * line, row[at]) for at, x in enumerate(columns) for line, row in enumerate(rows) if row[at:]]
    return "".join(text(words, y, x=x, size=10) for x, y, words in cells if words)
