import json

import pytest
from pydantic.fields import FieldInfo

from agypool.mcp import paging
from agypool.model.errors import Forbidden, InvalidInput
from agypool.model.spec import JobSpec
from agypool.remote.grants import GRANTS, Grants


def test_with_no_root_there_is_no_path(tmp_path):
    for path in (tmp_path, ".", ""):
        with pytest.raises(Forbidden):
            Grants().path(path)


def test_a_relative_path_starts_at_the_first_root_and_may_lead_to_another(tmp_path):
    for name in ("a", "b", "ab"):
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to("a")
    grants = Grants.of((), [tmp_path / "link", tmp_path / "b"])
    assert grants.path("~/x") == tmp_path / "a/~/x"
    assert grants.path("../b/x") == tmp_path / "b/x"
    for path in ("../ab", "..", "x" * 5000, "\ud800"):
        with pytest.raises(Forbidden):
            grants.path(path)


def test_a_wrong_grant_or_root_is_named(tmp_path):
    with pytest.raises(InvalidInput, match="Did you mean 'yolo'"):
        Grants.of(["yollo"], ())
    with pytest.raises(InvalidInput, match="not a folder"):
        Grants.of((), [tmp_path / "none"])


@pytest.mark.parametrize(
    ("allow", "passes", "fails"),
    [
        ([], {"access": "edit", "repo": "."}, {"access": "edit"}),
        (["edit"], {"access": "edit"}, {"access": "yolo"}),
        (["yolo"], {"access": "edit"}, {"agent": "a"}),
        (["command(a-b)"], {"allow": ["command(a-b)"]}, {"allow": ["command(a-b)", "command(a)"]}),
        (["allow"], {"allow": ["command(a)"]}, {"access": "edit"}),
        (["trust-workspace"], {"trust_workspace": True}, {"host": "h-1"}),
    ],
)
def test_a_grant_gives_what_it_names(allow, passes, fails):
    grants = Grants.of(allow, ())
    grants.check(passes, has_clone="repo" in passes)
    with pytest.raises(Forbidden, match="--allow"):
        grants.check(fails)


def test_a_field_that_declares_no_grant_is_refused_whatever_is_granted(monkeypatch):
    monkeypatch.setitem(JobSpec.model_fields, "network", FieldInfo(annotation=bool, default=False))
    grants = Grants.of(GRANTS, ())
    grants.check({"network": False})
    with pytest.raises(Forbidden, match="'network' is not open"):
        grants.check({"network": True})


@pytest.mark.parametrize("character", ["a", '"', "\0", "😀"])
def test_pages_stay_under_the_cap_and_lose_nothing(character):
    items = [{"n": n, "text": character * size} for n, size in enumerate([10, 150_000, 9000, 9000, 40_000, 1, 90_000])]
    found, text, cursor = [], "", "0-0"
    while cursor:
        at = paging.Cursor.parse(cursor)
        page = paging.page({"id": "b"}, list(enumerate(items))[at.item :], at, 4)
        assert len(json.dumps([page, paging.as_text(page)], ensure_ascii=False)) <= paging.MAX_CHARACTERS
        found, text, cursor = found + page["results"], text + page.get("part", ""), page["next_cursor"]
        if page.get("last_part"):
            found, text = [*found, json.loads(text)], ""
    assert found == items
