"""Answer validation gives Python's results for any pattern, and is bounded for any schema."""

import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agypool.model.errors import InvalidInput
from agypool.model.schema import parse_schema, violations
from support.environment import alive, until

SLOW = "^(a+)+$"
ALMOST = "a" * 60 + "!"
DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}


def check(field, value, **root):
    return violations(parse_schema({"type": "object", "properties": {"a": field}, **root}), {"a": value})


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^.+@.+$", "a@b", "ab"),
        (r"^\w+ \d$", "Zoë ٣", "Zoë x"),
        (r"^\u00e9$", "é", "e"),
        (r"^(?!-$)-?\d*$", "-1", "-"),
        (r"(?<=a)b", "ab", "cb"),
        (r"^(a+)b\1$", "aabaa", "aaba"),
        (SLOW, "aaa", "aa!"),
    ],
)
def test_a_pattern_means_what_it_does_in_python(pattern, good, bad):
    assert check({"pattern": pattern}, good) == []
    assert check({"pattern": pattern}, bad) == [f"$.a: {bad!r} does not match {pattern!r}"]


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"$schema": "http://json-schema.org/draft-07/schema#", "pattern": SLOW}, ALMOST),
        ({"unevaluatedProperties": False, "patternProperties": {SLOW: {}}}, {ALMOST: 1}),
        ({"$ref": "#/$defs/0"}, 1),
        ({"uniqueItems": True}, [{"n": n} for n in range(30_000)]),
    ],
    ids=["pattern", "patternProperties", "references", "uniqueItems"],
)
def test_a_slow_validation_is_a_violation_and_holds_up_no_other(field, value):
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(check, field, value, **{"$defs": DOUBLING})
        others = 0
        while not slow.done():
            assert check({"type": "integer"}, 1) == []
            others += 1
            time.sleep(0.01)
    assert "took more than 2 s" in slow.result()[0]
    assert others > 10


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_a_pattern_cannot_fill_the_memory():
    with pytest.raises(InvalidInput, match="Simplify"):
        check({"pattern": "^(){4000000000}$"}, "")


def test_a_schema_that_cannot_be_applied_is_a_violation():
    assert check({"$ref": "#/properties/a"}, 1) == ["the schema refers to itself without end"]
    assert "cannot be applied" in check({"$ref": "#/type"}, 1)[0]


def test_nan_and_half_a_character_are_violations():
    assert check({}, float("nan")) == ["NaN and Infinity are not JSON numbers"]
    assert check({"type": "integer"}, "\ud83d\n") == ["$.a: '\\ud83d\\n' is not of type 'integer'"]


def test_threads_get_their_own_results_from_a_few_processes():
    with ThreadPoolExecutor(16) as threads:
        found = list(threads.map(lambda n: check({"type": "string", "pattern": "a"}, n), range(200)))
    assert found == [[f"$.a: {n} is not of type 'string'"] for n in range(200)]
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    assert 1 <= sum("limited_process" in " ".join(child.cmdline()) for child in children) <= 4


def test_the_process_ends_with_a_parent_that_is_killed():
    program = "import os, psutil; from agypool.model.schema import violations; "
    program += "violations({'pattern': 'a'}, 1); print(psutil.Process().children()[0].pid, flush=True); "
    program += "os.kill(os.getpid(), 9)"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    until(lambda: not alive(int(output.stdout)), 10)
