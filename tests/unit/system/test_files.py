"""Local files are written whole or not at all."""

import pytest

from agypool.system.files import read_or_create, replacing


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), replacing(path) as file:
        file.write(b"%d" % (1 // 0))
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_a_mode_is_set_and_then_kept(tmp_path):
    path = tmp_path / "file"
    for mode, data in [(0o600, b"first"), (None, b"second")]:
        with replacing(path, mode) as file:
            file.write(data)
        assert (path.read_bytes(), path.stat().st_mode & 0o777) == (data, 0o600)


def test_the_first_text_stays_and_is_private(tmp_path):
    path = tmp_path / "new" / "token"
    assert [read_or_create(path, text) for text in ("first", "second")] == ["first", "first"]
    assert [entry.stat().st_mode & 0o777 for entry in path.parent.iterdir()] == [0o600]
