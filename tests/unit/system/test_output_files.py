import errno
import os

from agypool.system.output_files import open_output
from agypool.system.output_record import OutputRecord
from agypool.tables.write import write_text


def write(state, path, text):
    with open_output(state, path) as files:
        write_text(path, text, files.put)


def test_the_record_drops_files_that_have_gone(tmp_path):
    paths = [tmp_path / f"{number}.csv" for number in range(20)]
    write(tmp_path, paths[0], "stays")
    for path in paths[1:]:
        write(tmp_path, path, "goes")
        path.unlink()
    assert OutputRecord(tmp_path).find(map(str, paths)).keys() == {str(paths[0]), str(paths[-1])}


def test_a_disk_without_hard_links_keeps_files_too(tmp_path, monkeypatch):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    for text in ("first", "second"):
        (tmp_path / "out.csv").write_text(text)
        write(tmp_path, tmp_path / "out.csv", "new")
    assert [path.read_text() for path in sorted(tmp_path.glob("*.csv"))] == ["first", "second", "new"]
