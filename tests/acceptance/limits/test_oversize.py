"""An oversize input is refused or costs its own row, within seconds and a gigabyte, and the next job runs."""

import hashlib
import json
import resource
import sys
from contextlib import contextmanager

import pytest

from support import oversize
from support.clients import client_of, ok, shared_environment
from support.documents import FIELDS, invoice, put, read_csv
from support.environment import until
from support.oversize import cap, crowded_pdf, endless_pdf, inflating_pdf, spare_the_simulator, workbook
from support.pdfs import make_pdf, text

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")

WITH_HIDDEN_TEXT = make_pdf(text("Total: 1") + text("Total: 2", 600, "3 Tr"))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with shared_environment(tmp_path_factory) as environment:
        yield environment


@contextmanager
def within_ten_seconds():
    """Count the CPU time of the commands that end in the block, which a busy machine does not stretch."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    yield
    assert sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before < 10


def capped(environment, *arguments, status=0):
    with within_ten_seconds():
        return environment.cli(*arguments, status=status, preexec_fn=cap, timeout=60)


def statuses(path):
    return [(row["_status"], row["_error"]) for row in read_csv(path)]


@pytest.mark.parametrize(
    ("make", "options", "rows", "reason"),
    [
        (crowded_pdf, ["--read", "text"], 1, "too complex"),
        (lambda: crowded_pdf(20), ["--read", "text", "--pages", 1], 20, "too complex"),
        (crowded_pdf, [], 1, "too complex"),
        (inflating_pdf, [], 1, "too complex"),
        (endless_pdf, ["--pages", 1], 1, "1,000,000 pages"),
    ],
    ids=["text", "parts", "file", "opening", "page-count"],
)
def test_an_oversize_pdf_fails_its_own_rows(shared, tmp_path, make, options, rows, reason):
    documents = put(tmp_path / "big.pdf", make()), put(tmp_path / "next.pdf", invoice(1))
    capped(shared, "extract", *documents, "--fields", FIELDS, *options, "-o", tmp_path / "out.csv", status=1)
    *failed, last = statuses(tmp_path / "out.csv")
    assert [status == "failed" and reason in error for status, error in failed] == [True] * rows
    assert last == ("ok", "")


def test_an_oversize_pdf_is_refused_as_an_attachment(shared, tmp_path):
    refusal = capped(shared, "run", "Read it", "--file", put(tmp_path / "big.pdf", inflating_pdf()), status=2)
    assert "big.pdf: The file is too complex" in refusal.stderr


@pytest.mark.parametrize(
    ("name", "make", "reason"),
    [
        ("shared.xlsx", oversize.repeating_workbook, "too complex"),
        ("far.xlsx", lambda: workbook('<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'), "column 16,384"),
        pytest.param(
            "packed.xlsx",
            lambda: workbook("<row>" + "<c><v>1</v></c>" * 12_000_000 + "</row>"),
            "too complex",
            marks=pytest.mark.long,
        ),
        ("wide.csv", lambda: "prompt\n" + "," * 120_000_000, "a line has more than"),
    ],
    ids=["shared-string", "far-cell", "zip-bomb", "commas"],
)
def test_an_oversize_table_is_refused(shared, tmp_path, name, make, reason):
    table = put(tmp_path / name, make())
    assert reason in capped(shared, "batch", table, "-o", tmp_path / "out.csv", status=2).stderr
    table.unlink()


def test_a_schema_that_is_slow_to_check_is_refused(shared, tmp_path):
    schema = {"type": "object", "properties": {"a": {"pattern": "((a{999}){999}){999}"}}}
    refusal = capped(shared, "run", "Hello", "--schema", put(tmp_path / "s.json", json.dumps(schema)), status=2)
    assert "The schema is too complex" in refusal.stderr


def test_a_schema_whose_branches_multiply_gets_its_columns(shared, tmp_path):
    levels = {str(n): {"anyOf": [{"$ref": f"#/$defs/{n + 1}"}] * 100} for n in range(5)} | {"5": {"type": "string"}}
    schema = {"type": "object", "properties": {"number": {"$ref": "#/$defs/0"}}, "$defs": levels}
    arguments = put(tmp_path / "a.txt", "Number: 1"), "--schema", put(tmp_path / "s.json", json.dumps(schema))
    assert "in order" in capped(shared, "extract", *arguments, "--dry-run").stdout


def crowd_the_stored_copy(environment, document):
    """A submit refuses such a PDF, but 0.1.0 stored them. The engine gets a cleaned copy, and never reads this one."""
    (stored,) = environment.home.glob(f"**/content/*/{hashlib.sha256(document.read_bytes()).hexdigest()}")
    stored.write_bytes(crowded_pdf())


@pytest.mark.long
def test_a_pdf_that_cannot_be_checked_gets_a_finding_and_ends_no_process(local):
    spare_the_simulator(local)
    first, _ = put(local.folder / "in/1.pdf", WITH_HIDDEN_TEXT), put(local.folder / "in/2.pdf", invoice(1))
    capped(local, "pause")
    out = local.folder / "out.csv"
    arguments = "extract", "in", "--fields", FIELDS, "--verify", "total", "--detach", "-o", out
    batch_id = local.json(*arguments, preexec_fn=cap)["id"]
    crowd_the_stored_copy(local, first)
    capped(local, "resume")
    until(out.exists, 40)
    (status, error), last = statuses(out)
    assert (status, last) == ("review", ("ok", ""))
    assert error.startswith("The answer is unchecked: checking it against the document")
    capped(local, "export", batch_id, "-o", "again.csv")
    assert statuses(local.folder / "again.csv") == statuses(out)
    assert "Hello" in capped(local, "run", "Hello").stdout


@pytest.mark.long
def test_serve_outlives_a_pdf_that_it_can_neither_check_nor_draw(fleet):
    spare_the_simulator(fleet)
    documents = put(fleet.folder / "1.pdf", WITH_HIDDEN_TEXT), put(fleet.folder / "2.pdf", invoice(1))
    batch = fleet.pool().extract(documents, fields="number, items[name, qty int]")
    crowd_the_stored_copy(fleet, documents[0])
    worker = fleet.worker()
    batch.wait(60)
    worker.kill()
    server = fleet.serve()
    resource.prlimit(server.pid, resource.RLIMIT_DATA, (oversize.GIGABYTE, oversize.GIGABYTE))
    with client_of(server) as api:
        results = ok(api.get(f"/v1/batches/{batch.id}/results"))["results"]
        assert [result["status"] for result in results] == ["review", "ok"]
        api.get(server.console)
        big, small = (api.get(f"/console/jobs/{job.id}/pages/1") for job in fleet.pool().jobs(batch=batch.id))
    assert "too complex" in big.text
    assert small.content.startswith(b"\x89PNG")
