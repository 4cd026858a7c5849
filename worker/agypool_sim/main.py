"""The entry point: decides whether the command line asks for a probe or for a model run."""

import os
import sys
from typing import NoReturn

from agypool_sim import probes
from agypool_sim.account import Account
from agypool_sim.flags import help_text, parse_flags
from agypool_sim.launch import Launch
from agypool_sim.scenario import load_scenario
from agypool_sim.wire import Refusal, Wire, warn


def main() -> NoReturn:
    try:
        code = _dispatch(sys.argv[1:])
    except Refusal as refusal:
        warn(refusal.message)
        code = refusal.code
    except BrokenPipeError:
        code = 141
    # All output is unbuffered, so the interpreter's tear-down would only cost time.
    os._exit(code)


def _dispatch(argv: list[str]) -> int:
    scenario = load_scenario()
    account = Account(scenario)
    account.apply_update()
    flags = parse_flags(argv, scenario.release)
    wire = Wire(flags.text("output-format"), scenario.release)

    if flags.is_on("help") or flags.subcommand == "help":
        account.log("probe", what="help")
        warn(help_text(scenario.release))
        return 0
    if flags.is_on("version"):
        account.log("probe", what="version")
        print(scenario.version, flush=True)
        return 0
    if flags.subcommand == "models":
        account.log("probe", what="models")
        return probes.list_models(wire, scenario)
    if flags.subcommand:
        raise Refusal(f"agy-sim: the {flags.subcommand} subcommand is not simulated", 2)
    if not flags.streams_input and flags.expands(flags.text("print")):
        account.log("probe", what="usage")
        return probes.show_usage(wire, scenario, account)
    return Launch(flags, scenario, account, wire).run()
