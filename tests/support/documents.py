"""Documents to extract from, and the tables that come back."""

import csv
import runpy
from pathlib import Path

from support.environment import ROOT

pdf = runpy.run_path(str(ROOT / "examples/make_invoices.py"))["pdf"]
FIELDS = "number, total float"


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def invoice(number, *more):
    return pdf([[f"Number: INV-{number}", f"Total: {number}.50", *more]])


def invoices(folder, numbers):
    for number in numbers:
        put(folder / f"{number}.pdf", invoice(number))
    return folder


def notes(environment, count):
    """A folder of small texts, which can go in packs."""
    for number in range(count):
        put(environment.folder / f"notes/{number}.txt", f"Number: {number}")
    return environment.folder / "notes"


def right_rows(numbers):
    """For `invoices`, as `brief` gives them."""
    return [(f"{number}.pdf", f"INV-{number}", f"{number}.5", "ok") for number in numbers]


def brief(path):
    return [(Path(row["_file"]).name, row["number"], row["total"], row["_status"]) for row in read_csv(path)]


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def rule(match, *script, repeat=False):
    """For the simulator's scenario."""
    return {"match": match, "script": script, "repeat": repeat}


def forced(match, *answers):
    """A rule whose job gives these answers at its launches, and then the last one."""
    return rule(match, *({"do": "answer", "data": data} for data in answers), repeat=True)
