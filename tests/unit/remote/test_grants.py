import json

import pytest

from agypool.mcp import paging
from agypool.model.errors import Forbidden, InvalidInput
from agypool.remote.grants import Grants
from agypool.remote.schemas import check_schema


def with_pattern(pattern):
    return {"type": "object", "properties": {"a": {"anyOf": [{"type": "string", "pattern": pattern}]}}}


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
    grants.check(passes)
    with pytest.raises(Forbidden, match="--allow"):
        grants.check(fails)


@pytest.mark.parametrize(
    "pattern",
    [
        r"^[A-Z]{3}$",
        r"\d{4}-\d{2}-\d{2}",
        r"^[a-z0-9]+(-[a-z0-9]+)*$",
        r"^-?\d+(\.\d+)?$",
        r"^(https?|ftp)://\S+$",
        r"^[^@\s]+@[^@\s]+$",
        r"^[^@]+@[^@]{1,250}\.[a-z]+$",
        r"^(ab|cd)*$",
        r"\S+",
        "",
    ],
)
def test_a_plain_pattern_is_taken(pattern):
    check_schema(with_pattern(pattern))


@pytest.mark.parametrize(
    "pattern",
    [
        r"^(a+)+$",
        r"^(a|aa)+$",
        r"^(a|a)*$",
        r"^(\w+\s?)*$",
        r"^(a*)*$",
        r"^(.*,){12}x",
        r"^(a{1,30}){1,30}$",
        r"^(\d|[٠-٩]x?)+$",
        "^" + "a?" * 40 + "a" * 40,
        r"^a*a*a*b",
        r"\s+$",
        r"^a|\s+$",
        r"(?i)^(a|Ab?)+$",
        r"^(?i:a|Ab?)+$",
        r"^(?=(a+)+$)",
        r"^(a+)\1$",
        r"^(){4000000000}$",
        "(",
    ],
)
def test_a_pattern_that_could_hang_is_refused_wherever_it_stands(pattern):
    for schema in (with_pattern(pattern), {"type": "object", "patternProperties": {pattern: {}}}):
        with pytest.raises(InvalidInput, match="too long"):
            check_schema(schema)


def test_references_may_recur_but_not_multiply():
    tree = {"type": "object", "properties": {"left": {"$ref": "#"}, "right": {"$ref": "#"}}}
    check_schema(tree)
    doubling = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}
    with pytest.raises(InvalidInput, match="multiply"):
        check_schema({"type": "object", "$ref": "#/$defs/0", "$defs": doubling})


@pytest.mark.parametrize("character", ["a", '"', "\0", "😀"])
def test_pages_stay_under_the_cap_and_lose_nothing(character):
    items = [{"n": n, "text": character * size} for n, size in enumerate([10, 150_000, 9000, 9000, 40_000, 1, 90_000])]
    found, text, cursor = [], "", "0-0"
    while cursor:
        at = paging.Cursor.parse(cursor)
        page = paging.page({"id": "b"}, items[at.item :], at, len(items))
        assert len(json.dumps([page, paging.as_text(page)], ensure_ascii=False)) <= paging.MAX_CHARACTERS
        found, text, cursor = found + page["results"], text + page.get("part", ""), page["next_cursor"]
        if page.get("last_part"):
            found, text = [*found, json.loads(text)], ""
    assert found == items
