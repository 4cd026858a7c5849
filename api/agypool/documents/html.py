"""Turns a web page or a mail's HTML into the text that it shows."""

import re
import sys
from contextlib import suppress
from typing import Any

from bs4 import BeautifulSoup
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter
from soupsieve import SelectorSyntaxError

from agypool.documents.converted import Text, counted
from agypool.model.encoding import is_encoding
from agypool.model.errors import InvalidInput
from agypool.model.limited_process import extend_limit
from agypool.system.text import decode

_MOST_TAGS, _SECONDS_FOR_A_TAG = 100_000, 3e-5
_MOST_FRAMES = 10_000
"""markdownify recurses for each level, and old mails leave hundreds of tags unclosed."""
_NOT_DISPLAYED = re.compile(r"(?:^|[;\s])display\s*:\s*none", re.IGNORECASE)
_INVISIBLE = re.compile(r"visibility\s*:\s*hidden", re.IGNORECASE)
_SIDE_BY_SIDE = re.compile(r"display\s*:\s*(?:inline-)?(?:flex|grid)", re.IGNORECASE)
_UNSEEN = ("head", "script", "style", "template", "iframe", "object", "datalist")
_TABLE_PARTS = ("thead", "tbody", "tfoot", "tr", "td", "th")
_KEPT = (
    *(f"h{level}" for level in range(1, 7)),
    "table",
    "tr",
    "td",
    "th",
    "caption",
    "ul",
    "ol",
    "li",
    "dl",
    "dt",
    "dd",
)
_BLOCKS = (
    "address",
    "aside",
    "center",
    "fieldset",
    "figure",
    "footer",
    "form",
    "header",
    "legend",
    "main",
    "nav",
    "summary",
)
_CONVERTER = MarkdownConverter(
    convert=[*_KEPT, "p", "div", "section", "article", "blockquote", "pre", "br", "a", "del", "s", "figcaption"],
    heading_style="atx",
    escape_asterisks=False,
    escape_underscores=False,
    table_infer_header=True,
)


def from_bytes(data: bytes, encoding: str | None) -> Text:
    declared = EncodingDetector.find_declared_encoding(data, is_html=True) or ""
    declared = "cp1252" if declared in ("iso-8859-1", "latin1", "us-ascii") else declared  # as browsers read it
    is_declared = is_encoding(declared) and not declared.startswith("utf")
    markup, guess, is_overridden = decode(data, encoding or (declared if is_declared else None))
    return from_markup(markup)._replace(guess=guess, is_overridden=bool(encoding) and is_overridden)


def from_markup(markup: str) -> Text:
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _MOST_FRAMES))
    page = BeautifulSoup(markup, "lxml")
    if len(tags := page.find_all(True)) > _MOST_TAGS:
        raise InvalidInput(f"The page has more than {_MOST_TAGS:,} tags. Split it.")
    by_style_sheet = _hidden_by_style_sheets(page)
    extend_limit(len(tags) * _SECONDS_FOR_A_TAG)
    for tag in tags:
        if not tag.decomposed and _is_hidden(tag, by_style_sheet):
            tag.decompose()
    pictures = page.find_all(("img", "svg", "canvas"))
    for tag in pictures:
        tag.replace_with(f"[picture: {alt}]" if (alt := tag.get("alt") or tag.get_text(" ", strip=True)) else "")
    for tag in page.find_all("sup", string=re.compile("^[-−]?[0-9]")):
        tag.insert(0, "^")  # or $19 with raised cents would read as $1999
    for tag in page.find_all(style=_SIDE_BY_SIDE):
        for child in tag.find_all(True, recursive=False):
            child.append(" ")
    for tag in page.find_all(("input", "select")):
        tag.replace_with(_shown_value(tag))
    for tag in page.find_all(_BLOCKS):
        tag.name = "div"
    for tag in page.find_all("a"):
        if not str(tag.get("href", "")).startswith(("http:", "https:")):
            tag.name = "span"
    _flatten_layout(page)
    for cell in page.find_all(("td", "th")):
        for text in cell.find_all(string=re.compile(r"\|")):
            text.replace_with(text.replace("|", "\\|"))
    for table in page.find_all("table"):
        _fill_row_spans(page, table)
    # Between digits, a no-break space tells one number from two.
    shown = re.sub("(?<![0-9])\xa0|\xa0(?![0-9])", " ", _CONVERTER.convert_soup(page))
    return Text(shown.strip(), counted(len(pictures), "picture"))


def _hidden_by_style_sheets(page: BeautifulSoup) -> set[int]:
    """Find the tags that a plain rule such as `.old` hides on every screen, and that no other rule may show."""
    hiding, showing = set[str](), list[str]()
    for sheet in page.find_all("style"):
        blocks = [] if sheet.get("media", "all") in ("all", "screen") else [f"@media {sheet['media']}"]
        outermost = len(blocks)
        for text, brace in re.findall(r"([^{}]*)([{}]|$)", re.sub(r"(?s)/\*.*?(?:\*/|$)", "", sheet.get_text())):
            if brace == "{":
                blocks.append(text.strip())
            elif len(blocks) > outermost:
                selectors = map(str.strip, blocks.pop().split(","))
                if _NOT_DISPLAYED.search(text):
                    hiding.update(() if blocks else selectors)
                elif "display" in text and "@media print" not in blocks:
                    showing += selectors
    hidden = {
        id(tag)
        for tag in (page.find_all(True) if hiding else ())
        if not hiding.isdisjoint([f"#{tag.get('id')}", *(f".{name}" for name in tag.get_attribute_list("class"))])
    }
    for selector in showing if hidden else ():
        if not hiding.isdisjoint(re.findall(r"[.#][\w-]+", selector)):
            with suppress(SelectorSyntaxError, NotImplementedError):
                hidden -= set(map(id, page.select(selector)))
    return hidden


def _is_hidden(tag: Any, by_style_sheet: set[int]) -> bool:
    style = tag.get("style", "")
    if tag.name in _UNSEEN or tag.has_attr("hidden") or _NOT_DISPLAYED.search(style):
        return True
    if _INVISIBLE.search(style):
        return not tag.find(style=re.compile("visible"))
    return id(tag) in by_style_sheet and "display" not in style


def _shown_value(control: Any) -> str:
    if control.name == "select":
        chosen = control.find_all("option", selected=True) or control.find_all("option", limit=1)
        return ", ".join(option.get_text() for option in chosen)
    kind = control.get("type", "text").lower()
    if kind in ("checkbox", "radio"):
        return "[x] " if control.has_attr("checked") else "[ ] "
    return "" if kind in ("hidden", "password") else str(control.get("value", ""))


def _flatten_layout(page: BeautifulSoup) -> None:
    """Make plain blocks of each table that only lays out others or has one cell a row. Markdown cannot nest tables."""
    tables, layout, holds_data = page.find_all("table"), set[int](), set[int]()
    wide = {id(row.find_parent("table")) for row in page.find_all("tr") if _cells(row)[1:]}
    for table in reversed(tables):  # Inner tables come first.
        if id(table) in holds_data or id(table) not in wide:
            layout.add(id(table))
        if id(table) in holds_data or id(table) in wide:
            holds_data.add(id(table.find_parent("table")))
    parts = [part for part in page.find_all(_TABLE_PARTS) if id(part.find_parent("table")) in layout]
    for tag in [*parts, *(table for table in tables if id(table) in layout)]:
        tag.name = "div"


def _fill_row_spans(page: BeautifulSoup, table: Any) -> None:
    """Repeat a cell in each row that it spans, or the cells after it would move to the wrong column."""
    spanning: dict[int, tuple[int, str, int]] = {}  # by column: the last row, the text and the width
    for number, row in enumerate(table.find_all("tr")):
        cells, column = _cells(row)[::-1], 0
        while True:
            last, text, width = spanning.get(column, (-1, "", 1))
            if last >= number:
                filler = page.new_tag("td", colspan=str(width), string=text)
                cells[-1].insert_before(filler) if cells else row.append(filler)
            elif cells:
                width = _span(cell := cells.pop(), "colspan")
                if (height := _span(cell, "rowspan")) > 1:
                    spanning[column] = (number + height - 1, cell.get_text(" "), width)
            else:
                break
            column += width


def _cells(row: Any) -> list[Any]:
    return list(row.find_all(("td", "th"), recursive=False))


def _span(cell: Any, name: str) -> int:
    return max(int(span), 1) if re.fullmatch("[0-9]{1,4}", span := cell.get(name, "")) else 1
