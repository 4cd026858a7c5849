"""The command line: a thin door onto the client."""

import gc
import os
import signal
import sys

from cyclopts import App, CycloptsError, Group, Parameter

from agypool.cli.commands import batch, manage, operate, repository, run, serve, top
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.version import VERSION

BAD_INPUT, CANNOT_WORK, INTERRUPTED = 2, 3, 130

COMMANDS = {
    "Run": [
        run.run,
        batch.extract,
        batch.batch,
        repository.delegate,
        repository.review,
    ],
    "Follow and steer": [
        manage.status,
        manage.wait,
        manage.logs,
        manage.export,
        manage.retry,
        manage.cancel,
        manage.pause,
        manage.resume,
        manage.forget,
    ],
    "Operate": [
        top.top,
        operate.limit,
        operate.quota,
        operate.models,
        operate.doctor,
        operate.prune,
        operate.worker,
        operate.up,
        operate.down,
        operate.agy,
    ],
    "Serve": [serve.serve, serve.mcp, serve.token],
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
        for place, command in enumerate(commands):
            app.command(command, group=group, sort_key=place)  # type: ignore[call-overload]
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
        status = _report(
            InvalidInput(f"{error} See `agypool {' '.join(error.command_chain or ())} --help`."), arguments
        )
    except AgypoolError as error:
        status = _report(error, arguments)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 128 + signal.SIGPIPE
    except OSError as error:
        status = _report(AgypoolError(f"{error.filename or 'A file'}: {error.strerror}.", "OS_ERROR"), arguments)
    gc.freeze()  # or the exit would first search all that was imported for cycles
    sys.exit(status)


def _report(error: AgypoolError, arguments: list[str]) -> int:
    from agypool.cli.output import print_json, say

    say(f"agypool: {error.code}: {error.message}")
    if "--json" in arguments[: arguments.index("--") if "--" in arguments else None]:
        print_json({"error": {"code": error.code, "message": error.message}})
    return BAD_INPUT if isinstance(error, InvalidInput) else CANNOT_WORK
