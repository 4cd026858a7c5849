"""Validates answers in a child process, which the system kills when one takes too long.

A pattern that backtracks, references that multiply or a long `uniqueItems` can run for hours. A thread cannot be
stopped, and `re` holds the interpreter lock while it searches. The child runs this file and imports only jsonschema.
"""

import json
import resource
import signal
import sys
from contextlib import suppress
from itertools import islice
from subprocess import PIPE, Popen
from typing import Any

_CPU_SECONDS = 2
_MEMORY_BYTES = 2**29
_MAX_ERRORS = 10


class ValidatorProcess:
    """A child that starts at first use, serves one thread at a time, and exits when its parent does."""

    _child: Any = None

    def validate(self, request: str) -> list[str]:
        """Send `[schema, answer]` as one line of JSON, and return the violations."""
        if self._child is None or self._child.poll() is not None:
            self._child = Popen([sys.executable, "-P", __file__], stdin=PIPE, stdout=PIPE, start_new_session=True)
        with suppress(BrokenPipeError):
            self._child.stdin.write(f"{request}\n".encode())
            self._child.stdin.flush()
        if reply := self._child.stdout.readline():
            return list(json.loads(reply))
        self._child.communicate()
        if self._child.returncode != -signal.SIGPROF:
            raise OSError(f"The process that validates answers ended with status {self._child.returncode}.")
        return [f"validation took more than {_CPU_SECONDS} s of CPU. Simplify the patterns, $ref or uniqueItems"]


def validator_class(schema: dict[str, Any]) -> Any:
    """Return jsonschema's validator for the draft that the schema names, by default 2020-12."""
    from jsonschema.validators import Draft202012Validator, validator_for

    named = isinstance(schema.get("$schema"), str)
    return validator_for(schema if named else {}, default=Draft202012Validator)


def describe(error: Any) -> str:
    """Return the path and message of a jsonschema error, without the middle of a long message."""
    message = error.message if len(error.message) <= 300 else f"{error.message[:150]} ... {error.message[-150:]}"
    return f"{error.json_path}: {message}"


def find_errors(schema: dict[str, Any], answer: Any) -> list[str]:
    """List the answer's first violations, with no limit on the time that it takes."""
    from referencing import Registry

    draft = validator_class(schema)
    try:
        # The registry is empty, because the default one fetches remote references.
        validator = draft(schema, registry=Registry(), format_checker=draft.FORMAT_CHECKER)
        return [describe(error) for error in islice(validator.iter_errors(answer), _MAX_ERRORS)]
    except RecursionError:
        return ["the schema refers to itself without end"]
    except Exception as error:
        return [f"the schema cannot be applied ({repr(error)[:300]}). Simplify it"]


def _serve() -> None:
    with suppress(ValueError, OSError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    for request in sys.stdin:
        # SIGPROF ends the process. The timer counts CPU time, so a busy machine fails no answer.
        signal.setitimer(signal.ITIMER_PROF, _CPU_SECONDS)
        found = find_errors(*json.loads(request))
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(found), flush=True)


if __name__ == "__main__":
    _serve()
