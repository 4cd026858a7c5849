"""Several documents in one run."""

import json

import pytest
from pydantic import BaseModel

from agypool.model.pack import pack_schema
from agypool.model.schema import parse_schema, violations
from agypool.model.task import document_tag
from support.environment import ROOT

FIELDS = "vendor, total float"


def text(number):
    return f"Vendor: Shop {number}\nTotal: {number}.50\n"


def right(number):
    return {"vendor": f"Shop {number}", "total": number + 0.5}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(6):
        (tmp_path / f"in/{number}.txt").write_text(text(number))
    return tmp_path / "in"


def extracted(pool, folder, **options):
    batch = pool.extract(folder, fields=FIELDS, **options)
    return batch.wait(), list(batch.results())


def test_a_pack_is_one_launch_whose_tokens_are_shared_and_whose_answers_are_reused_singly(fleet, pool, folder):
    (folder / "6-copy.txt").write_text(text(4))
    batch, results = extracted(pool, folder, pack=3, verify="total")
    assert [(it.status, it.value) for it in results] == [("ok", right(n)) for n in (0, 1, 2, 3, 4, 5, 4)]
    spent = sum(end["tokens"] for end in fleet.log("end"))
    paid = [it.job for it in results if not it.job.reused_from]
    assert (len(fleet.launches()), batch.usage.total_tokens, batch.ran) == (2, spent, 6)
    assert sum(job.usage.total_tokens for job in paid) == spent
    assert all(job.usage_is_share for job in paid)

    for number in (1, 5):
        (folder / f"{number}.txt").write_text(text(number + 10))
    batch, results = extracted(pool, folder, pack=3)
    assert [it.value for it in results] == [right(n) for n in (0, 11, 2, 3, 4, 15, 4)]
    assert (len(fleet.launches()), fleet.launches()[-1]["prompt"].count("Vendor:"), batch.reused) == (3, 2, 5)


def test_an_answer_that_is_missing_doubled_or_invalid_is_redone_by_itself(fleet, pool, folder):
    given = [(5, right(5)), (1, right(1)), (1, right(9)), (2, {"vendor": "Shop 2", "total": "much"}), (4, right(4))]
    documents = [{"id": document_tag(text(number)), "answer": answer} for number, answer in given]
    documents += [{"id": "document-0", "answer": right(3)}, "noise"]
    fleet.scenario(
        rules=[{"match": "Several", "script": ["timeout", {"do": "answer", "data": {"documents": documents}}]}]
    )
    _, results = extracted(pool, folder, pack=6)
    assert [it.value for it in results] == [right(number) for number in range(6)]
    assert [len(it.job.attempts) for it in results] == [3, 1, 1, 1, 0, 0]


def test_a_refused_pack_fails_only_the_document_at_fault(fleet, pool, folder):
    fleet.scenario(rules=[{"match": "Shop 3", "script": ["content_filter"], "repeat": True}])
    _, results = extracted(pool, folder, pack=6)
    assert [it.value for it in results] == [None if number == 3 else right(number) for number in range(6)]
    assert results[3].job.error.code == "CONTENT_BLOCKED"


def test_a_sample_compares_files_with_packed_text(fleet, pool):
    options = ("--fields", "total float: amount due", "--read", "text", "--pack", 8, "--sample", 4, "--compare")
    reply = fleet.json("extract", ROOT / "examples/invoices", *options)
    comparison = reply["comparison"]
    assert (comparison["agreement"], len(fleet.launches())) == ({"total": 4}, 5)
    assert comparison["text"]["tokens_per_document"] * 7 < comparison["file"]["tokens_per_document"]
    assert all(row["_tokens"].endswith("(share)") for row in reply["rows"])


def test_a_schema_keeps_its_references_inside_a_pack():
    class Line(BaseModel):
        price: float

    class Invoice(BaseModel):
        lines: list[Line]

    tree = {"type": "object", "properties": {"lines": {"type": "array", "items": {"$ref": "#"}}}, "required": ["lines"]}
    for schema, good in ((Invoice, {"lines": [{"price": 1}]}), (tree, {"lines": [{"lines": []}]})):
        packed = parse_schema(json.loads(json.dumps(pack_schema(parse_schema(schema), ["a"]))))
        assert not violations(packed, {"documents": [{"id": "a", "answer": good}]})
        assert violations(packed, {"documents": [{"id": "a", "answer": {"lines": [{}]}}]})


def test_answers_from_packs_of_one_size_serve_another_size_and_single_runs(fleet, pool, folder):
    assert [extracted(pool, folder, pack=size)[0].reused for size in (3, 6, 1)] == [0, 6, 6]
    assert extracted(pool, folder, pack=3, verify="total")[0].reused == 6
