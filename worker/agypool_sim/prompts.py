"""Where prompts come from: the command line, plain stdin, or stream-json lines."""

import json
from collections.abc import Iterator

from agypool_sim.flags import Flags
from agypool_sim.process import Process
from agypool_sim.wire import Refusal, encode, warn

PROMPT_LIMIT_BYTES = 192_000


class BadInput(Refusal):
    """The input is malformed. Unlike other refusals, this one also prints an ERROR result."""


def read_prompts(flags: Flags, process: Process) -> Iterator[str]:
    if flags.streams_input:
        for line in iter(process.read_line, b""):
            if line.strip() and (prompt := _prompt_in(line, flags)) is not None:
                yield _cut(prompt)
        return
    prompt = flags.values.get("print")
    if prompt is None:
        prompt = b"".join(iter(process.read_line, b"")).decode("utf-8", "replace")
    if not prompt.strip():
        raise Refusal("Error: empty prompt. Pass one with -p='your prompt'.", 2)
    yield _cut(prompt)


def _cut(prompt: str) -> str:
    return encode(prompt)[:PROMPT_LIMIT_BYTES].decode("utf-8", "ignore")


def _prompt_in(line: bytes, flags: Flags) -> str | None:
    try:
        message = json.loads(line.decode("utf-8", "replace"))
    except ValueError as error:
        raise BadInput(f"invalid stream-json input: {error}") from None
    event = message.get("event") if isinstance(message, dict) else None
    if not event:
        raise BadInput('invalid stream-json input: missing "event"')
    if event == "control_request":
        raise BadInput("control_request is not supported in stream-json input", 2)
    if event != "user":
        warn(f'warning: ignoring unknown stream-json input event "{event}"')
        return None
    match message.get("message"):
        case {"content": str(text)}:
            prompt = text
        case {"content": list(blocks)}:
            prompt = "\n".join(map(_block_text, blocks))
        case _:
            raise BadInput('invalid stream-json input: missing "message.content"')
    if flags.expands(prompt):
        raise BadInput("built-in commands are not supported in stream-json input", 2)
    return prompt


def _block_text(block: object) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
    raise BadInput("invalid stream-json input: only text blocks are supported")
