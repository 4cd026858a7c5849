"""How many true and wrong values the default checks doubt, on the invoices of ../shared. It measures no model."""

import re
from collections import defaultdict

from agypool.documents.ocr import has_ocr
from bench.stage import stage, table
from support.documents import forced
from support.environment import SHARED
from support.wrong_values import FIELDS, TRUE, WRONG_LINE, assess_all, scanned, truths, variants

FOLDER = SHARED / "documents/more-invoices"


def extracted(environment, cases, **options):
    """The row for each pair of a file and its answers. A second answer is for the reading that gets the text."""
    first = len(environment.launches())
    prompts = [f"Case {first + number}." for number in range(len(cases))]
    rules = []
    for prompt, (_, (answer, *second)) in zip(prompts, cases, strict=True):
        rules += [forced(rf"(?s)\A(?=.*{re.escape(prompt)}).*\[page 1\]", it) for it in second]
        rules.append(forced(re.escape(prompt), answer))
    environment.scenario(rules=rules)
    pool = environment.pool()
    batches = [
        pool.extract(FOLDER / name, fields=FIELDS, prompt=prompt, **options)
        for prompt, (name, _) in zip(prompts, cases, strict=True)
    ]
    rows = [row for batch in batches if batch.wait(600) for row in batch.rows(cite=True)]
    assert all(row["_status"] in ("ok", "review") for row in rows), rows
    return rows


def share(flags):
    return f"{sum(flags)} of {len(flags)} ({sum(flags) / len(flags):.0%})" if flags else ""


def label(row):
    return re.sub(r"[\W\d]", "", row["total_quote"])


def main(runs):
    if not FOLDER.exists():
        print(f"\ntrust needs {FOLDER}")
        return
    cases = [(name, kind, answer) for name, truth in truths(FOLDER).items() for kind, answer in variants(truth)]
    true = {name: answer for name, kind, answer in cases if kind == TRUE}
    with stage() as environment:
        environment.worker()
        rows = extracted(environment, [(name, [answer]) for name, _, answer in cases])
        twice = [(name, [answer, true[name]]) for name, kind, answer in cases if kind == WRONG_LINE]
        read_twice = extracted(environment, twice, readings=2)
        true_twice = extracted(environment, [(name, [answer] * 2) for name, answer in true.items()], readings=2)
    as_pdf, as_scan, labels = defaultdict(list), defaultdict(list), {}
    for (name, kind, _), row in zip(cases, rows, strict=True):
        as_pdf[kind].append(row["_status"] == "review")
        if kind in (TRUE, WRONG_LINE):
            labels[name, kind] = label(row)
    as_pdf[f"{WRONG_LINE} in one of `--readings 2`"] = [row["_status"] == "review" for row in read_twice]
    as_pdf["True in both of `--readings 2`"] = [row["_status"] == "review" for row in true_twice]
    # One call for all of an invoice's answers, since a run for each would repeat the same OCR some twenty times.
    for name, truth in truths(FOLDER).items() if has_ocr() else ():
        for kind, checked in assess_all(scanned((FOLDER / name).read_bytes()), truth):
            as_scan[kind].append(bool(checked.findings))
    figures = [(kind, share(flags), share(as_scan[kind])) for kind, flags in as_pdf.items()]
    table("Rows that the default checks doubt", ("Answer", "PDF", "Scan, with OCR"), figures)
    shown = [labels[name, WRONG_LINE] != labels[name, TRUE] for name, _ in twice]
    print(f"\nWith the net for the total, the quote shows another label than the total's in {share(shown)}.")
