import csv
import json

import pytest
from python_calamine import CalamineWorkbook

from agypool.model.errors import InvalidInput
from agypool.tables import xlsx_writer
from agypool.tables.write import ENDINGS, check_output, write_table, write_text


@pytest.mark.parametrize(("ending", "separator"), [(".csv", ","), (".TSV", "\t")])
def test_csv_cells(tmp_path, ending, separator):
    cells = [
        *[(None, ""), (True, "true"), (-8.79, "-8.79"), (["ü", None], '["ü", null]'), ("\ud800", "\\ud800")],
        *[
            (text, text)
            for text in (
                "007",
                "-8.79",
                "-8,79",
                "-1.234,50",
                "+44 (20) 7946-0000",
                "-$12.50",
                "- a list",
                "@ann",
                "-1e+5",
                'a,"b"\r\nc\rd',
            )
        ],
        *[(text, f"'{text}") for text in ("=1+1", "+A1", "-1+1", "@SUM(1)", "-cmd|x!A0", "+ＳＵＭ（1）", "\t1", " =1")],
    ]
    path = tmp_path / f"a{ending}"
    write_table(path, dict.fromkeys(["v", "=h"]), ({"v": value, "other": 1} for value, _ in cells))
    with path.open(encoding="utf-8", newline="") as file:
        assert list(csv.DictReader(file, delimiter=separator)) == [{"v": text, "'=h": ""} for _, text in cells]


def test_jsonl_keeps_types_and_one_row_to_a_line(tmp_path):
    row = {"a": [1, {"b": None}], "c": "=1\u2028\ud800"}
    write_table(tmp_path / "a.jsonl", dict.fromkeys(["a", "c", "d"]), [row])
    assert list(map(json.loads, (tmp_path / "a.jsonl").read_text("utf-8").splitlines())) == [{**row, "d": None}]


def test_text_stays_text_in_a_workbook(tmp_path):
    same = ["007", "=1+1", "{=A1}", "https://example.com", "a\x01\rb", "_x0041_", "<r>a&b</r>", -8.79, True]
    write_table(tmp_path / "a.xlsx", dict.fromkeys(["v"]), ({"v": value} for value in [*same, 10**15 + 1, [1]]))
    sheet = CalamineWorkbook.from_path(tmp_path / "a.xlsx").get_sheet_by_index(0, load_merged_cells=False)
    assert [cell for (cell,) in sheet.to_python()] == ["v", *same, "1000000000000001", "[1]"]


def test_what_excel_would_cut_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InvalidInput, match=r"Row 3, column 'v'.*\.jsonl"):
        write_table(tmp_path / "a.xlsx", dict.fromkeys(["v"]), [{"v": "x" * 32_767}, {"v": "x" * 32_768}])
    monkeypatch.setattr(xlsx_writer, "EXCEL_ROWS", 2)
    with pytest.raises(InvalidInput, match=r"Row 3 .*\.jsonl"):
        write_table(tmp_path / "a.xlsx", dict.fromkeys(["v"]), [{}, {}])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_interrupted_write_leaves_the_old_file(tmp_path, ending):
    def rows():
        yield {"a": 1}
        raise KeyboardInterrupt

    path = tmp_path / f"a{ending}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_table(path, dict.fromkeys(["a"]), rows())
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_links_and_permissions_are_kept(tmp_path):
    plain, real, link = tmp_path / "plain", tmp_path / "real", tmp_path / "link"
    plain.touch()
    write_text(real, "old")
    assert real.stat().st_mode == plain.stat().st_mode
    real.chmod(0o600)
    link.symlink_to(real)
    write_text(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o600)


@pytest.mark.parametrize(
    ("name", "message"),
    [("a.xls", "format"), ("no/a.csv", "does not exist"), (".", "is a folder"), ("a" * 300 + ".csv", "too long")],
    ids=range(4),
)
def test_a_bad_output_is_refused_early(tmp_path, name, message):
    with pytest.raises(InvalidInput, match=message):
        check_output(tmp_path / name)
