"""Two batches that name one output."""

from support.documents import notes, put, read_csv


def test_a_cancelled_batch_sets_a_full_result_aside_and_says_so_once(local):
    put(local.folder / "rows.csv", "prompt\na\n")
    local.cli("batch", "rows.csv", "-o", "out.csv")
    local.cli("pause")
    mistake = ("batch", "rows.csv", "--prompt", "Wrong {prompt}")
    local.cli("cancel", batch_id := local.json(*mistake, "-o", "out.csv", "--detach")["id"])
    assert "out.1.csv" in local.cli("wait", batch_id, status=1).stderr
    assert [read_csv(local.folder / name)[0]["_status"] for name in ("out.1.csv", "out.csv")] == ["ok", "failed"]
    local.cli("resume")
    assert "out.1.csv" not in local.cli(*mistake, "-o", "other.csv").stderr


def test_neither_a_sample_nor_other_texts_take_the_path_of_a_running_batch(local):
    notes(local, 2)
    put(local.folder / "more/3.txt", "Number: 3")
    local.cli("pause")
    table, texts = ("--fields", "number", "-o", "out.csv"), ("--prompt", "Copy", "-o", "texts", "--detach")
    for _ in range(2):
        local.cli("extract", "notes", *texts)
    local.cli("extract", "notes", *table, "--detach")
    assert "has yet to write" in local.cli("extract", "notes", *table, "--sample", 1, status=2).stderr
    assert "has yet to write" in local.cli("extract", "more", *texts, status=2).stderr
