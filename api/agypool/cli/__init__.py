"""Runs the command line, and imports only the command that was chosen."""

import gc
import os
import signal
import sys

from cyclopts import App, CycloptsError, Group, Parameter

from agypool.cli.output import print_json, say, worded
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.version import VERSION

BAD_INPUT, CANNOT_WORK, INTERRUPTED = 2, 3, 130

# Each command is module:function under commands/. Its summary is here, so that --help need not import it.
COMMANDS = {
    "Run": {
        "run:run": "Run one job and print its answer.",
        "extract:extract": "Turn documents into a table, one row each.",
        "batch:batch": "Run one job for each row of a file.",
        "repository:delegate": "Have agy edit a clone of a repository, and print the patch.",
        "repository:review": "Have agy review a diff, and print its findings.",
    },
    "Follow and steer": {
        "manage:status": "Show a job, a batch, or the pool and its batches.",
        "manage:wait": "Wait for a job or a batch to end. Leaving changes nothing.",
        "manage:logs": "Show a job's attempts, or those of a batch's jobs that did not succeed at once.",
        "manage:export": "Write a batch as it stands, or the files that a job wrote.",
        "rows:correct": "Take corrections and acceptances from an export that you have edited.",
        "rows:score": "Measure a batch against the true values, or by the console's spot checks.",
        "manage:retry": "Give failed or cancelled jobs fresh attempts. A timed-out one resumes with more time.",
        "manage:cancel": "Cancel a job, or what is left of a batch, and end its processes.",
        "manage:pause": "Pause a batch, or the whole pool. Running jobs are interrupted, and resume later.",
        "manage:resume": "Resume a batch, or the whole pool after a pause, an account block or a quota top-up.",
        "manage:forget": "Erase an ended job or batch: its results, its files and its conversations in agy's home.",
    },
    "Operate": {
        "top:top": "Watch the pool: batches, quota, failures and workers. q leaves. Off a terminal, this prints once.",
        "operate:limit": "Show or change how many jobs run at once, fleet-wide.",
        "operate:quota": "Show what is left of each quota window, and when it resets.",
        "operate:models": "List the tiers, and the models that this sign-in has.",
        "operate:doctor": "Check agy, its sign-in and Redis, without a model call.",
        "operate:prune": "Erase old jobs and batches, as `forget` does, and stored files that nothing uses.",
        "operate:worker": "Run a worker in the foreground.",
        "operate:up": "Start the local pool with its console, and keep it running until `down`.",
        "operate:down": "End the local pool. Its jobs are kept, and resume at the next `up` or new job.",
        "operate:agy": "Run agy with a worker's environment and sign-in: agypool agy -- mcp list.",
    },
    "Serve": {
        "serve:serve": "Serve the HTTP API, the chat endpoint, MCP, metrics and the console.",
        "serve:mcp": "Serve MCP on stdio, for a coding agent. Its default root is this folder.",
        "serve:token": "Print the bearer token of `serve`.",
    },
}


def build() -> App:
    app = App(
        name="agypool",
        help="A job queue and worker pool for Google's Antigravity CLI. Add --simulate to try any command without agy.",
        version=VERSION,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), json_list=False, json_dict=False, show_default=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for title, commands in COMMANDS.items():
        group = Group.create_ordered(title)
        for index, (target, summary) in enumerate(commands.items()):
            app.command(f"agypool.cli.commands.{target}", help=summary, group=group, sort_key=index)
    return app


def main() -> None:
    gc.set_threshold(50_000)  # imports and large batches make many objects, and few cycles
    arguments = sys.argv[1:]
    if arguments[:1] == ["--simulate"] and len(arguments) > 1:
        arguments[:2] = arguments[1], "--simulate"
    # A closed terminal or a TERM ends foreground work as Ctrl-C does.
    for number in (signal.SIGHUP, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    try:
        status = build()(arguments, exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
    except CycloptsError as error:
        command = " ".join(error.command_chain or ())
        status = _report(InvalidInput(f"{error} See `agypool {command} --help`."), arguments)
    except AgypoolError as error:
        status = _report(error, arguments)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except ValueError as error:
        if "KeyboardInterrupt" not in str(error):  # pydantic wraps one that comes while it writes JSON
            raise
        status = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    except OSError as error:
        status = _report(AgypoolError(f"{error.filename or 'A file'}: {error.strerror}.", "OS_ERROR"), arguments)
    gc.freeze()  # or the exit would first search all that was imported for cycles
    sys.exit(status)


def _report(error: AgypoolError, arguments: list[str]) -> int:
    say(f"agypool: {error.code}: {error.message}")
    if "--json" in arguments[: arguments.index("--") if "--" in arguments else None]:
        print_json({"error": {"code": error.code, "message": worded(error.message)}})
    return BAD_INPUT if isinstance(error, InvalidInput) else CANNOT_WORK
