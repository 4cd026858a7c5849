"""The true answers for the invoices of ../shared, and the wrong ones that a model might give in their place."""

import io
import json
import re
from datetime import date, timedelta

from PIL import Image

from agypool.documents import pdf
from agypool.model.finding import Answer
from agypool.quality.assess import Rules
from agypool.reports.assessment import Part, assess

FIELDS = "vendor, number, date date, due date, net float, total float, currency, items[description, amount float]"
PRINTED = ("number", "date", "due", "net", "total")
TRUE, TRUE_IN_FULL, HALF = "True number, dates and totals", "True, with vendor, currency and items", "Half the items"
WRONG_LINE = "The net for the total"


def truths(folder):
    return json.loads(folder.with_suffix(".truth.json").read_text("utf-8"))


def variants(truth):
    """Pairs of a kind and an answer. A wrong answer has one wrong field and no other, so nothing else can doubt it."""
    base = dict.fromkeys(truth) | {name: truth[name] for name in PRINTED} | {"items": []}
    yield TRUE, base
    yield TRUE_IN_FULL, truth
    for kind, name, value in _wrong(truth):
        if value != truth[name]:
            yield kind, base | {name: value}


def _wrong(truth):
    for name in ("net", "total"):
        written = f"{truth[name]:.2f}"
        yield "Two digits swapped", name, float(_swapped(written))
        yield "An amount without its first digit", name, float(written[1:])
        yield "An invented value", name, round(truth[name] * 1.137 + 3, 2)
    number = truth["number"]
    yield "Two digits swapped", "number", _swapped(number)
    parts = {number[1:], number[:-1], *re.split(r"[-/]", number), number.partition("/")[0], re.sub(r"^\D+", "", number)}
    for part in sorted(parts):
        yield "Part of the invoice number", "number", part
    yield "An invented value", "number", "INV-90417"
    for name in filter(truth.get, ("date", "due")):
        day = date.fromisoformat(truth[name])
        if day.day <= 12:
            yield "Day and month swapped", name, str(day.replace(month=day.day, day=day.month))
        yield "An invented value", name, str(day + timedelta(days=47))
    yield "An invented value", "vendor", "Nordwind Handel GmbH"
    if len(words := truth["vendor"].split()) > 2:
        yield "A vendor without its first word", "vendor", " ".join(words[1:])
    if len(items := truth["items"]) > 1:
        yield HALF, "items", items[: len(items) // 2]
        yield HALF, "items", items[-(len(items) // 2) :]
    yield WRONG_LINE, "total", truth["net"]


def _swapped(written):
    """With its first two neighbouring digits that differ in each other's place."""
    return re.sub(r"(\d)(\.?)(?!\1)(\d)", r"\3\2\1", written, count=1)


def scanned(content):
    """A PDF's pages as grey JPEG pictures at 150 dots per inch, turned by one degree, in a PDF without text."""
    drawings = pdf.drawings(content, range(len(pdf.read_pages(content))), 1754)
    first, *rest = (it.convert("L").rotate(1, Image.Resampling.BICUBIC, fillcolor=255) for it in drawings)
    first.save(scan := io.BytesIO(), "PDF", save_all=True, append_images=rest, resolution=150, quality=60)
    return scan.getvalue()


def assess_all(content, truth):
    """Pairs of a kind and what the checks make of its answer, from one reading of the document."""
    kinds, answers = zip(*variants(truth), strict=True)
    checked = assess(Rules(tuple(truth)), [Answer(it, {}) for it in answers], [Part(lambda: content, 1)])
    return zip(kinds, checked, strict=True)
