"""Batches whose answers a test chooses, and their exports as people edit them."""

import csv
import uuid
from pathlib import Path

from support.documents import put, read_csv, rule

FIELDS = "vendor, number, date date, paid bool, total float, items[name, qty int, price float]"
OPTIONS = {"fields": FIELDS, "no_verify": "vendor,number,date,paid,total,items", "check": "total < 1000"}
ANVIL, BOLT = {"name": "Anvil", "qty": 1, "price": 10.0}, {"name": "Bolt", "qty": 20, "price": 0.125}
ANSWERS = {
    "a": {"vendor": "Müller", "number": "004711", "date": "2026-03-04", "paid": True, "total": 12.345},
    "b": {"vendor": "=Sum", "number": "12345678901234567", "date": "2026-12-31", "paid": False, "total": 1234.5},
    "c": {"vendor": "Acme", "number": "1-2", "date": None, "paid": None, "total": 2000.0},
}
ITEMS = {"a": [ANVIL, BOLT], "b": [BOLT | {"qty": 3}], "c": []}


def documents(environment, **later):
    """A folder of new documents, since decisions follow content. `later` changes a document's second answer."""
    folder = environment.folder / "root" / uuid.uuid4().hex
    rules = []
    for name, answer in ANSWERS.items():
        put(folder / f"{name}.txt", f"Document {folder.name}-{name}")
        answers = [answer | {"items": ITEMS[name]} | change for change in ({}, later.get(name, {}))]
        rules.append(rule(f"{folder.name}-{name}", *({"do": "answer", "data": it} for it in answers), repeat=True))
    environment.scenario(rules=rules)
    return folder


def extracted(pool, folder, **options):
    batch = pool.extract(folder, **OPTIONS | options)
    batch.wait(60)
    return batch


def exported(batch, path, **options):
    """Export the batch as a CSV, and give its rows."""
    batch.export(path, **options)
    return read_csv(path)


def save(path, rows, delimiter=",", encoding="utf-8"):
    with path.open("w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    return path


def counts(done):
    return done.corrected, done.accepted, done.unchanged


def values(batch, field):
    return {Path(result.row["_file"]).stem: result.value[field] for result in batch.results()}
