"""The scenario file. Every key is checked, since a misspelt one would let a test pass without its fault."""

import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from agypool_sim.wire import Json, Refusal, Release

Check = tuple[str, Callable[[Any], object]]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and value >= 0


def _is_range(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and all(map(_is_number, value)) and value[0] <= value[1]


_ANY: Check = ("anything", lambda value: True)
_TEXT: Check = ("a string", lambda value: isinstance(value, str))
_SWITCH: Check = ("true or false", lambda value: isinstance(value, bool))
_LIST: Check = ("a list", lambda value: isinstance(value, list))
_NAMES: Check = ("a list of strings", lambda value: isinstance(value, list) and {*map(type, value)} <= {str})
_NUMBER: Check = ("a number, 0 or more", _is_number)
_SHARE: Check = ("a number from 0 to 1", lambda value: _is_number(value) and value <= 1)
_SECONDS: Check = ("seconds or [low, high]", lambda value: _is_number(value) or _is_range(value))
_RESET: Check = ("seconds or null", lambda value: value is None or _is_number(value))
_VERSION: Check = ("like 1.5.19", lambda value: isinstance(value, str) and re.fullmatch(r"\d+\.\d+\.\d+", value))

_SCENARIO_KEYS = {
    "version": _VERSION,
    "delay": _SECONDS,
    "startup": _SECONDS,
    "signed_in": _SWITCH,
    "usage_probe": _SWITCH,
    "models": _NAMES,
    "model_list": _SWITCH,
    "custom_agents": _SWITCH,
    "missing_tools": _NAMES,
    "unknown_tools": _NAMES,
    "outage": _ANY,
    "quota": _ANY,
    "update": _ANY,
    "rules": _LIST,
}
_QUOTA_KEYS = {"runs": _NUMBER, "window": _NUMBER, "hint": _SWITCH, "gauge": _SHARE}
_RULE_KEYS: dict[str, Check] = {
    "match": _TEXT,
    "every": ("a whole number, 1 or more", lambda value: type(value) is int and value > 0),
    "chance": _SHARE,
    "script": _LIST,
    "repeat": _SWITCH,
}
_COMMON_OPTIONS: dict[str, Check] = {
    "do": _TEXT,
    "delay": _SECONDS,
    "ignore_term": _SWITCH,
    "kill_parent": _SWITCH,
    "children": (
        'a list of "plain", "ignore_term" or "setsid"',
        lambda value: isinstance(value, list) and all(kind in ("plain", "ignore_term", "setsid") for kind in value),
    ),
}
_FORCED = {"text": _TEXT, "data": _ANY}
ACTION_OPTIONS: dict[str, dict[str, Check]] = {
    "answer": _FORCED,
    "auth": {"midrun": _SWITCH},
    "bad_schema": {"data": _ANY},
    "blocked": {},
    "capacity": {},
    "command": {"line": _TEXT},
    "content_filter": {},
    "crash": {},
    "cut_off": {},
    "eligibility": {},
    "empty": {},
    "flood": {"megabytes": _NUMBER},
    "hang": {},
    "hang_after_result": _FORCED,
    "hang_before_init": {},
    "invalid_argument": {},
    "loop": {},
    "lose_conversation": {},
    "no_schema": {"text": _TEXT},
    "noise": {},
    "offline": {},
    "quota": {"resets_in": _RESET},
    "quota_as_timeout": {"resets_in": _RESET, "wait": _SWITCH},
    "rate_limit": {},
    "paid_error": {},
    "read": {"path": _TEXT},
    "recovered": _FORCED,
    "replace": {"old": _TEXT, "new": _TEXT},
    "retired": {},
    "search_web": {},
    "skim": {},
    "slow": _FORCED,
    "stale_quota": {"resets_in": _RESET},
    "stale_schema": {"data": _ANY},
    "subagent": {},
    "timeout": {"wait": _SWITCH, "text": _TEXT},
    "unread": _FORCED,
    "write": {"path": _TEXT, "text": _TEXT},
}


class Scenario:
    def __init__(self, raw: object) -> None:
        keys = _checked(raw, _SCENARIO_KEYS, "the scenario")
        self.version: str = keys.get("version", "1.5.19")
        self.delay: float | list[float] = keys.get("delay", 0)
        self.startup: float | list[float] = keys.get("startup", 0)
        self.signed_in: bool = keys.get("signed_in", True)
        self.usage_probe: bool = keys.get("usage_probe", True)
        self.models: list[str] | None = keys.get("models")
        self.model_list: bool = keys.get("model_list", True)
        self.custom_agents: bool = keys.get("custom_agents", True)
        self.missing_tools: list[str] = keys.get("missing_tools", [])
        self.unknown_tools: list[str] = keys.get("unknown_tools", [])
        self.outage = None if keys.get("outage") is None else _action(keys["outage"], "outage")
        groups = _checked(keys.get("quota") or {}, dict.fromkeys(("gemini", "3p", "argon"), _ANY), "quota")
        self.quota = {group: _checked(limit, _QUOTA_KEYS, f"quota.{group}") for group, limit in groups.items()}
        self.update = _checked(keys.get("update") or {}, {"after": _NUMBER, "version": _VERSION}, "update")
        self.rules = [_rule(rule, f"rules[{index}]") for index, rule in enumerate(keys.get("rules", []))]

    @property
    def release(self) -> Release:
        return tuple(map(int, self.version.split(".")))

    def may_play(self, name: str) -> bool:
        scripted = [action for rule in self.rules for action in rule["script"]]
        return any(action and action["do"] == name for action in [self.outage, *scripted])


def load_scenario() -> Scenario:
    path = os.environ.get("AGY_SIM_SCENARIO")
    try:
        return Scenario(json.loads(Path(path).read_bytes()) if path else {})
    except (OSError, ValueError) as error:
        raise Refusal(f"agy-sim: bad scenario {path}: {error}", 2) from None


def _checked(raw: object, checks: dict[str, Check], where: str) -> Json:
    if not isinstance(raw, dict):
        raise ValueError(f"{where} must be an object")
    for key, value in raw.items():
        if key not in checks:
            raise ValueError(f"unknown key {key!r} in {where}; the keys are {', '.join(checks)}")
        expected, passes = checks[key]
        if not passes(value):
            raise ValueError(f"{key!r} in {where} must be {expected}, not {json.dumps(value)}")
    return raw


def _rule(raw: object, where: str) -> Json:
    rule = _checked(raw, _RULE_KEYS, where)
    if "script" not in rule:
        raise ValueError(f"{where} needs a 'script'")
    try:
        re.compile(rule.get("match", ""))
    except re.error as error:
        raise ValueError(f"'match' in {where} is not a regular expression: {error}") from None
    return rule | {"script": [_action(step, f"{where}.script[{index}]") for index, step in enumerate(rule["script"])]}


def _action(raw: object, where: str) -> Json:
    action = raw if isinstance(raw, dict) else {"do": raw}
    name = action.get("do")
    if not isinstance(name, str) or name not in ACTION_OPTIONS:
        raise ValueError(f"unknown action {name!r} in {where}; the actions are {', '.join(ACTION_OPTIONS)}")
    return _checked(action, _COMMON_OPTIONS | ACTION_OPTIONS[name], where)
