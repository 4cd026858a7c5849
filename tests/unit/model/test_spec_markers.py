"""Every field of JobSpec says where it goes and which grant it needs."""

import pytest

from agypool.model.engine import cli_option
from agypool.model.spec import Grant, In, JobSpec, To, fields_marked, fields_set_without
from agypool.model.task import Task


@pytest.mark.parametrize("name", JobSpec.model_fields)
def test_every_field_is_classified(name):
    field = JobSpec.model_fields[name]
    assert any(name in fields_marked(destination) for destination in To)
    assert sum(name in fields_marked(grant) for grant in Grant) == 1
    assert field.description or name == "prompt"


def test_a_field_that_is_copied_into_the_task_has_the_same_default_there():
    for name in fields_marked(To.TASK):
        defaults = [model.model_fields[name].get_default(call_default_factory=True) for model in (JobSpec, Task)]
        assert defaults[0] == defaults[1], name


def test_the_fields_that_have_a_rule_of_their_own_in_remote_are_known():
    assert set(fields_marked(Grant.BY_VALUE)) == {"access", "allow", "files", "dir", "repo", "conversation", "follow"}


@pytest.mark.parametrize("name", sorted(set(fields_marked(To.TASK)) - set(fields_marked(To.SDK))))
def test_the_sdk_engine_refuses_a_field_that_is_not_marked_for_it(name):
    assert cli_option(Task(prompt="Hello")) is None
    assert cli_option(Task(prompt="Hello").replace(**{name: "set"})) == name


def test_a_column_beside_a_template_needs_no_grant_by_name():
    assert not set(fields_marked(In.TEMPLATE)) & set(fields_marked(Grant.BY_NAME))


def test_only_a_value_other_than_the_default_counts_as_set():
    values = {"access": "read", "allow": [], "slash_commands": False, "mode": None, "tier": "a", "dir": "."}
    assert fields_set_without(values, In.EXTRACT) == ["dir"]
