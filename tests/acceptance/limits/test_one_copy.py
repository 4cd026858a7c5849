"""An extraction reads each input once, and what happens to files meanwhile never makes a wrong row."""

import resource
import shutil
import signal
import sys

import psutil
import pytest

from support.documents import FIELDS, brief, invoice, invoices, pdf, put, read_csv, right_rows
from support.environment import until
from support.leftovers import stored_files

EXTRACT = "extract", "in", "--fields", FIELDS, "-o", "out.csv"


def extract_while(fleet, change, *options):
    """Call `change` with the command once it has hashed its inputs, and waits for the server. Give its exit status."""
    fleet.server.process.send_signal(signal.SIGSTOP)
    try:
        process = fleet.spawn(*EXTRACT, *options)
        until(lambda: psutil.Process(process.pid).net_connections("tcp"))
        change(process)
    finally:
        fleet.server.process.send_signal(signal.SIGCONT)
    return process.wait(60)


def totals(fleet):
    return [(row["total"], row["_status"]) for row in read_csv(fleet.folder / "out.csv")]


def book(*totals):
    return pdf([[f"Total: {total}"] for total in totals])


@pytest.mark.parametrize(
    ("name", "before", "after", "options"),
    [
        ("a.txt", "Total: 1.5", "Total: 9.5", []),
        ("a.pdf", book(1.5, 1.5), book(9.5, 9.5), ["--pages", 1]),
    ],
    ids=["text", "parts"],
)
def test_a_file_saved_anew_during_a_submit_is_answered_as_it_was_hashed(fleet, pool, name, before, after, options):
    file = put(fleet.folder / "in" / name, before)
    pool.submit("With this content stored, storing it again notices no change", files=[file]).wait(30)
    assert extract_while(fleet, lambda _: put(file, after), *options) == 0
    put(file.with_stem("later"), before), put(file, after)
    fleet.cli(*EXTRACT, *options)
    rows = 2 if options else 1
    assert totals(fleet) == [("9.5", "ok")] * rows + [("1.5", "ok")] * rows


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_write_error_while_splitting_fails_the_submit_and_stores_no_part(fleet, pool):
    put(fleet.folder / "in/book.pdf", book(1.5, 2.5))

    def fill_the_disk(process):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (500, 500))

    assert extract_while(fleet, fill_the_disk, "--pages", 1) == 3
    assert "Cannot keep a copy" in fleet.processes[-1].log.read_text()
    assert (stored_files(fleet), fleet.launches(), list(pool.batches())) == ([], [], [])
    fleet.cli(*EXTRACT, "--pages", 1)
    assert totals(fleet) == [("1.5", "ok"), ("2.5", "ok")]


def test_a_file_that_leaves_during_a_submit_is_read_when_it_is_back(fleet, pool):
    file = put(fleet.folder / "in/a.txt", "Total: 1.5")
    extract_while(fleet, lambda _: file.unlink())
    put(file, "Total: 1.5")
    fleet.cli(*EXTRACT)
    assert totals(fleet) == [("1.5", "ok")]


def test_a_file_that_was_away_from_the_start_is_read_when_it_is_back(fleet, pool):
    (invoices(fleet.folder / "in", [1]) / "2.pdf").symlink_to(fleet.folder / "drive.pdf")
    fleet.cli(*EXTRACT, status=1)
    put(fleet.folder / "drive.pdf", invoice(2))
    fleet.cli(*EXTRACT)
    assert (brief(fleet.folder / "out.csv"), len(fleet.launches())) == (right_rows([1, 2]), 2)


@pytest.mark.parametrize("read_before", [True, False])
def test_a_doubtful_row_stays_so_when_its_document_is_missing(fleet, pool, read_before):
    fleet.script({"do": "answer", "data": {"items": [{"name": "Nail", "qty": 1}]}})
    document = put(fleet.folder / "a.txt", "Nail 1 2.50\n" + "Screw 4 1.25\n" * 20)
    batch = pool.extract(document, fields="items[name, qty int]")
    batch.wait(60)
    if read_before:
        assert [result.status for result in batch.results()] == ["review"]
    shutil.rmtree(fleet.home / "files/content")
    fleet.cli("export", batch.id, "-o", "out.csv")
    assert [row["_status"] for row in read_csv(fleet.folder / "out.csv")] == ["review"]
