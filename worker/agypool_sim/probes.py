"""The commands that cost no quota: models and /usage."""

import math
import time

from agypool_sim.account import FIVE_HOURS, Account
from agypool_sim.models import offered_models
from agypool_sim.scenario import Scenario
from agypool_sim.wire import Json, Refusal, Wire

_WINDOW_SECONDS = {"weekly": 7 * 24 * 3600, "5h": FIVE_HOURS}
_WEEKLY, _SHORT = "Weekly Limit Remaining", "Five Hour Limit Remaining"
_GROUPS = {
    "gemini": ("Gemini Models", {"gemini-weekly": _WEEKLY, "gemini-5h": _SHORT}),
    "3p": ("Claude and GPT models", {"3p-weekly": _WEEKLY, "3p-5h": _SHORT}),
    "argon": ("Gemini 4 Argon", {"gemini-argon-wtu-weekly": "Gemini 4 Argon Weekly Limit"}),
}


def list_models(wire: Wire, scenario: Scenario) -> int:
    if not scenario.signed_in:
        raise Refusal("Error: Please sign in to view available models")
    if not scenario.model_list:
        raise Refusal("Error: failed to fetch available models: UNAVAILABLE (code 503)")
    offered = offered_models(scenario)
    models = [{"id": slug, "label": label} for slug, label in offered.items()]
    return _report(wire, "models", {"models": models}, [f"{slug}\t{label}" for slug, label in offered.items()])


def show_usage(wire: Wire, scenario: Scenario, account: Account) -> int:
    if not scenario.signed_in:
        return wire.fail_signed_out()
    groups = [_group(group, account) for group in _GROUPS] if scenario.usage_probe else []
    lines = [
        f"{group['name']}\t{bucket['name']}\t{bucket['remaining_fraction']:.0%}\t{bucket['reset_time']}"
        for group in groups
        for bucket in group["buckets"]
    ]
    return _report(wire, "usage", {"description": "Simulated quota.", "groups": groups}, lines)


def _group(group: str, account: Account) -> Json:
    title, names = _GROUPS[group]
    limit = account.scenario.quota.get(group)
    is_weekly = group == "argon" or (limit or {}).get("window", 0) > FIVE_HOURS
    buckets = []
    for bucket, name in names.items():
        window = bucket.rpartition("-")[2]
        fraction, resets_at = 1.0, time.time() + _WINDOW_SECONDS[window]
        if limit and is_weekly == (window == "weekly"):
            fraction, resets_at = account.gauge(group)
        buckets.append(
            {
                "id": bucket,
                "name": name,
                "window": window,
                "remaining_fraction": int(fraction) if fraction in (0, 1) else fraction,
                "reset_time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(math.ceil(resets_at))),
            }
        )
    return {"name": title, "description": f"Simulated limits of {title}.", "buckets": buckets}


def _report(wire: Wire, name: str, data: Json, lines: list[str]) -> int:
    command = {"name": name, "data": data}
    wire.event("command_result", command=command)
    wire.result(response="".join(f"{line}\n" for line in lines), command=command)
    return 0
