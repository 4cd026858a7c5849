"""Tokens per correct row, by the simulator's cost model, against one agy for each file under GNU parallel."""

import csv
import json
import random
import runpy
import subprocess

from agypool.model.fields_shorthand import parse_fields
from bench.stage import stage, table
from support.environment import BIN, ROOT

DOCUMENTS, FIELDS = 48, "vendor, total float"
_AGY = f"{BIN / 'agy-sim'} --output-format json --json-schema schema.json"
SCRIPTS = {
    "one `agy -p` a file": _AGY + ' -p "Extract the fields from $PWD/{}" > {}.json',
    "`pdftotext` into `agy -p`": _AGY + ' -p "Extract the fields from this text:\n$(pdftotext {} -)" > {}.json',
}


def write_documents(folder, ending):
    """Of 300 to 1,000 tokens each. Gives the right totals."""
    pdf, rng, totals = runpy.run_path(ROOT / "examples/make_invoices.py")["pdf"], random.Random(1), {}
    folder.mkdir()
    for number in range(DOCUMENTS):
        parts = [rng.randrange(10**9) for _ in range(rng.randrange(15, 48))]
        items = [f"Position {it % 99}: spare part {it:09} as ordered, 12 pieces at the agreed price" for it in parts]
        totals[name := f"{number:03}{ending}"] = rng.randrange(10**6) / 100
        lines = [f"Vendor: Example {number} Ltd", f"Total: {totals[name]:.2f}", *items]
        (folder / name).write_bytes(
            pdf([lines[:30], lines[30:]][: 1 + (len(lines) > 30)]) if ending == ".pdf" else "\n".join(lines).encode()
        )
    return totals


def per_row(ending, script=None, options=()):
    with stage(redis=False) as environment:
        totals = write_documents(folder := environment.folder / "in", ending)
        if script:
            (folder / "schema.json").write_text(json.dumps(parse_fields(FIELDS)))
            subprocess.run(["parallel", "-j4", script, ":::", *totals], cwd=folder, check=True, capture_output=True)
            found = {it: json.loads((folder / f"{it}.json").read_text())["structured_output"]["total"] for it in totals}
        else:
            environment.cli("extract", "in", "--fields", FIELDS, "-o", "out.csv", *options)
            rows = csv.DictReader((environment.folder / "out.csv").read_text().splitlines())
            found = {row["_file"].removeprefix("in/"): float(row["total"]) for row in rows}
        right = sum(found[name] == total for name, total in totals.items())
        return f"{right}/{DOCUMENTS}", sum(end["tokens"] for end in environment.log("end")) / right


def main(runs):
    rows = []
    for ending, kind, scripts, ways in (
        (".txt", "Text", [*SCRIPTS][:1], [()]),
        (".pdf", "PDF", [*SCRIPTS], [(), ("--read", "text"), ("--read", "text", "--pack", "8")]),
    ):
        found = {name: per_row(ending, SCRIPTS[name]) for name in scripts}
        found |= {f"`agypool extract {' '.join(it)}".strip() + "`": per_row(ending, options=it) for it in ways}
        first = found[scripts[0]][1]
        rows += [(kind, name, right, f"{it:,.0f}", f"{first / it:.2f}") for name, (right, it) in found.items()]
    table("Tokens per correct row (simulated)", ("Documents", "How", "Right", "Tokens", "Times fewer"), rows)
