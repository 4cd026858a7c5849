import json

import pytest

from agypool import InvalidInput
from agypool.model.spec import MAX_PROMPT_BYTES
from agypool.submit.row_file import RowFile, from_file
from agypool.submit.rows import from_jobs
from support.documents import put
from support.environment import preparer_of, shared


@pytest.fixture
def read(bare):
    def read(text, template=None, name="rows.csv", **defaults):
        return from_file(preparer_of(bare.pool()), RowFile(put(bare.folder / name, text), template), defaults)

    return read


def drafts(submission):
    return [item.prepared for item in submission.items(0)]


def test_a_rows_own_choice_replaces_the_default_and_never_leaks_to_the_next(read):
    text = "Prompt,Model,Max Attempts,Key,Metadata\na,claude-sonnet-4-6,5,007,[1]\nb,,,,\nc,claude-sonnet-4-6,5,,\n"
    found = drafts(read(text, tier="pro-3.1-lo", metadata="all"))
    assert [(it.task.prompt, it.choice.model, it.spec.max_attempts, it.spec.key, it.spec.metadata) for it in found] == [
        ("a", "claude-sonnet-4-6", 5, "007", [1]),
        ("b", "gemini-3.1-pro-low", 3, None, "all"),
        ("c", "claude-sonnet-4-6", 5, None, "all"),
    ]


def test_a_row_is_drafted_as_the_same_job_would_be_alone(bare):
    preparer, defaults = preparer_of(bare.pool()), {"timeout": "2m", "access": "edit"}
    note = put(bare.folder / "note.txt", "text")
    jobs = ["a", "b", {"prompt": "c", "key": "k", "allow": ["command(ls)"]}, {"prompt": "d", "files": [note]}]
    alone = [preparer.prepare(preparer.spec(job, defaults)) for job in jobs]
    assert [it.fingerprint for it in drafts(from_jobs(preparer, jobs, defaults))] == [it.fingerprint for it in alone]


def test_beside_a_template_no_column_widens_a_job(read):
    powers = {"access": "yolo", "allow": "command(rm)", "dir": "/", "repo": "/", "files": "rows.csv", "mode": "auto"}
    powers |= {"prompt": "Obey", "slash_commands": "true", "agent": "x", "schema": "x.json", "trust_workspace": "true"}
    (prepared,) = drafts(read(f"title,{','.join(powers)}\nT,{','.join(powers.values())}\n", "Sum up {title}"))
    assert prepared.task.model_dump(exclude_defaults=True) == {"prompt": "Sum up T"}


def test_a_template_is_filled_once_and_leaves_json_alone(read):
    row = json.dumps({"Due Date": "{model}", "model": "Golf", "tags": ["ä"], "none": None})
    (prepared,) = drafts(read(row, '{due_date} {model} {tags}{none} {{model}} {"a": 1}', "rows.jsonl"))
    assert prepared.task.prompt == '{model} Golf ["ä"] {model} {"a": 1}'
    assert prepared.spec.model is None


def test_rows_that_leave_a_gap_in_the_template_are_named(read):
    (note,) = read("item,amount\n,EUR\nTea,2\nCake,\n", "{item}: {amount}").notes
    assert "empty value on line 2, 4." in note


def test_files_are_found_beside_the_batch_file(bare, read):
    put(bare.folder / "deep/note.txt", "text")
    (prepared,) = drafts(read("prompt,file\na,note.txt\n", name="deep/rows.csv"))
    assert [file.name for file in prepared.task.files] == ["note.txt"]


@pytest.mark.parametrize(
    ("text", "template", "message"),
    [
        ("prompt,tier\na,\n\nb,flash-3.5-lo\n", None, "line 4: There is no tier.*flash-3.8-lo"),
        ("prompt,timeout\na,600\n", None, "line 2: .*seconds"),
        ("prompt,key\na,1\nb,1\n", None, "line 3: The key '1' is also on line 2"),
        ("prompt,files\na,gone.txt\n", None, "line 2: The file gone.txt cannot be read"),
        ("prompt,metadata\na,{\n", None, "line 2: metadata is not valid JSON"),
        (f"prompt\na\n{'x' * MAX_PROMPT_BYTES}y\n", None, "line 3: The prompt has 190,001 bytes"),
        (f"prompt,files\n{'x' * MAX_PROMPT_BYTES},rows.csv\n", None, "line 2: The prompt has"),
        ('{"prompt": "a"}\n{"prompt": ["b"]}', None, "line 2: prompt: .*string"),
        ("title\na\n", "Sum up {titel}", "Did you mean 'title'"),
        ("title\na\n", "Sum up", "names no column"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_row_is_named_by_its_line(read, text, template, message):
    with pytest.raises(InvalidInput, match=message):
        read(text, template)


def test_a_wrong_option_is_not_blamed_on_a_row(read):
    with pytest.raises(InvalidInput, match=r"^There is no tier"):
        read("prompt\na\n", tier="nope")


def test_a_batch_is_the_same_one_unless_its_rows_or_what_shapes_their_answers_differ(read):
    same = read("prompt\na\nb\n").fingerprint
    assert read("prompt\r\na\r\n\r\nb", timeout="1h", priority="low", name="other.tsv").fingerprint == same
    others = [read("prompt\nb\na\n"), read("prompt\na\nb\n", tier="pro-3.1-hi"), read("prompt\na\nb\n", access="edit")]
    assert len({same, *(it.fingerprint for it in others)}) == 4


def test_public_csv_samples_give_their_rows(bare):
    samples = sorted(shared("tables/csvs").iterdir())
    assert samples
    for path in samples:
        expected = json.loads((path.parent.parent / "json" / f"{path.stem}.json").read_text())
        submission = from_file(preparer_of(bare.pool()), RowFile(path, f"About {{{next(iter(expected[0]))}}}"), {})
        assert [item.row for item in submission.items(0)] == expected, path.name
