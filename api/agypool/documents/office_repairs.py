"""Rewrites a DOCX, ODT or PPTX file so that anydoc reads what it shows.

anydoc drops headers, footers, form fields and symbols, keeps hidden text, and joins a superscript to its number.
"""

import io
import re
import zipfile
from collections.abc import Iterable
from typing import Any

from lxml import etree

_PARSER = etree.XMLParser(resolve_entities=False)
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")
_SLIDE = re.compile(r"ppt/slides/[^/]+\.xml")
_OFF = ("0", "false", "off")
_TICKED, _UNTICKED = "[x] ", "[ ] "
_BOXES = dict.fromkeys("\uf0fe\uf0fd\uf078\uf052\uf053\uf054", _TICKED) | dict.fromkeys(
    "\uf0a8\uf06f\uf071\uf0a3", _UNTICKED
)
"""These are the boxes of the Wingdings fonts."""


def repaired(package: zipfile.ZipFile, kind: str | None) -> bytes | None:
    """Give the changed file, or None if its kind needs no change."""
    names, parts = package.namelist(), {}
    if kind == "docx" and "word/document.xml" in names:
        root = parts["word/document.xml"] = _xml(package, "word/document.xml")
        _add_margins(
            root.find("{*}body"), ((it[1], _xml(package, it[0])) for it in map(_MARGIN.fullmatch, names) if it)
        )
        _repair_word(root)
    elif kind == "odt":
        root = parts["content.xml"] = _xml(package, "content.xml")
        styles = _xml(package, "styles.xml") if "styles.xml" in names else etree.Element("none")
        margins = ((etree.QName(part).localname, part) for part in styles.iterfind(".//{*}master-page/*"))
        _add_margins(root.find("{*}body/{*}text"), margins)
        _repair_writer(root, [*styles.iterfind("{*}styles/{*}style"), *root.iter("{*}style")])
    elif kind == "pptx":
        parts = {name: _repair_slide(_xml(package, name)) for name in names if _SLIDE.fullmatch(name)}
    if not parts:
        return None
    with zipfile.ZipFile(changed := io.BytesIO(), "w") as target:
        for name in names:
            target.writestr(name, etree.tostring(parts[name]) if name in parts else package.read(name))
    return changed.getvalue()


def _add_margins(body: Any, margins: Iterable[tuple[str, Any]]) -> None:
    """Move each distinct header and footer into the body. A letterhead often holds the sender."""
    shown = {
        "".join(part.itertext()): (place, part) for place, part in margins if place.startswith(("header", "footer"))
    }
    for place, part in shown.values() if body is not None else ():
        for link in part.iter("{*}hyperlink"):
            link.attrib.clear()  # Its target is listed beside the header, and would be mistaken for one of the body's.
        at = 0 if place.startswith("header") else len(body)
        body[at:at] = list(part)


def _repair_word(root: Any) -> None:
    def as_text(element: Any, text: str) -> None:
        element.clear(keep_tail=True)
        element.tag, element.text = etree.QName(root, "t"), text
        element.set("{http://www.w3.org/XML/1998/namespace}space", "preserve")

    for mark in list(root.iter("{*}vanish", "{*}vertAlign")):
        run = mark.getparent().getparent()
        if run is None or etree.QName(run).localname != "r":
            continue
        if mark.tag.endswith("vanish") and _value(mark, "val") not in _OFF:
            run.clear()
        elif _value(mark, "val") == "superscript":
            _raise(run.find("{*}t"))
    for element in list(root.iter("{*}noBreakHyphen", "{*}ptab", "{*}sym")):
        symbol = chr(int(_value(element, "char") or "20", 16) % 0x110000)
        as_text(element, "-" if element.tag.endswith("Hyphen") else _BOXES.get(symbol, symbol))
    for field in list(root.iter("{*}checkBox", "{*}ddList")):
        if (start := next(field.iterancestors("{*}fldChar"), None)) is None:
            continue
        # The user's choice, where there is one, follows or replaces the default.
        state = next((it for name in ("checked", "result", "default") for it in field.iterfind(f"{{*}}{name}")), None)
        chosen = "0" if state is None else _value(state, "val") or "1"
        entries = [_value(entry, "val") for entry in field.iterfind("{*}listEntry")]
        start.addprevious(shown := etree.Element("new"))
        as_text(shown, _entry(entries, chosen) if entries else _UNTICKED if chosen in _OFF else _TICKED)


def _repair_writer(root: Any, styles: list[Any]) -> None:
    looks = {_value(style, "name"): look for style in styles for look in style.iterfind("{*}text-properties")}
    for element in list(root.iter("{*}span", "{*}p", "{*}h", "{*}section")):
        look = looks.get(_value(element, "style-name"), element)
        if "none" in (_value(look, "display"), _value(element, "display")):
            element.clear(keep_tail=True)
        elif re.match("super|[1-9]", _value(look, "text-position")):
            _raise(element)
        element.text = element.text and element.text.translate(str.maketrans(_BOXES))
    for field in list(root.iter("{*}fieldmark")):
        settings = [(_value(setting, "name"), _value(setting, "value")) for setting in field]
        entries, named = [value for name, value in settings if name == "Dropdown_ListEntry"], dict(settings)
        box = _TICKED if named.get("Checkbox_Checked") == "true" else _UNTICKED
        field.tail = (_entry(entries, named.get("Dropdown_Selected", "0")) if entries else box) + (field.tail or "")


def _repair_slide(slide: Any) -> Any:
    for shapes in slide.iter("{*}spTree") if slide.get("show") in _OFF else ():
        shapes.clear()
    for look in slide.iter("{*}rPr"):
        if re.match("[1-9]", look.get("baseline", "")):
            _raise(look.getparent().find("{*}t"))
    return slide


def _raise(element: Any) -> None:
    """Mark a superscript that starts with a digit, or 10^6 would read as 106."""
    if element is not None and re.match("[-−]?[0-9]", element.text or ""):
        element.text = f"^{element.text}"


def _entry(entries: list[str], index: str) -> str:
    return "".join(entries[int(index) : int(index) + 1]) if index.isdigit() else ""


def _value(element: Any, name: str) -> str:
    """Give an attribute, whatever its namespace."""
    return next((value for key, value in element.items() if key.endswith(f"}}{name}")), "")


def _xml(package: zipfile.ZipFile, name: str) -> Any:
    return etree.fromstring(package.read(name), _PARSER)
