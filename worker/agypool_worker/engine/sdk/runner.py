"""A runner: the forked process that holds one conversation on the SDK, and takes a turn for each message."""

import asyncio
import json
import logging
import os
import signal
import sys
from contextlib import suppress

from google.antigravity import Agent, types
from google.antigravity.hooks import hooks

from agypool.model.base import Model
from agypool_worker.engine.sdk import configuration, permissions, probes, stored
from agypool_worker.engine.sdk.events import UNKNOWN_TOOL, TurnReport, agy_name, emit, plain_error
from agypool_worker.engine.sdk.request import Opening, RunnerMessage, RunnerRequest, database

_REFUSAL = "Matches user-configured deny rule. This job may not do that, so go on without it."
_GO_ON = "You do not have that tool. Answer the request without it."
_ENGINE_DIED = ("Harness process exited", "Error in reader loop")


def warm_up() -> None:
    """Do in the fork server what each runner would otherwise do for itself."""
    import concurrent.futures.thread  # noqa: F401
    import encodings.idna  # noqa: F401

    import google.antigravity.connections.local.local_connection  # noqa: F401
    import websockets.asyncio.client  # noqa: F401

    # The SDK logs prompts and errors that the events report anyway.
    logging.disable()
    models: tuple[type[Model], ...] = (RunnerRequest, RunnerMessage)
    for model in models:
        model.model_rebuild()


def main() -> int:
    """Serve the request on stdin, and give the exit code."""
    request = RunnerRequest.model_validate_json(sys.stdin.buffer.readline())
    os.environ.update(request.env)
    if not request.opening:
        print(json.dumps(probes.list_models(request.cloud)), flush=True)
        return 0
    os.chdir(request.opening.folder)
    return asyncio.run(Runner(request.opening, request.cloud).run())


class Runner:
    def __init__(self, opening: Opening, cloud: bool) -> None:
        self._opening = opening

        # A plain function, since the SDK copies its configuration, and with a method would copy this runner.
        async def decide(call: types.ToolCall) -> types.HookResult:
            return self._decide(call)

        self._config = configuration.configure(
            opening, cloud, [hooks.pre_tool_call_decide(decide)] if opening.rules else []
        )
        self._agent = Agent(self._config)
        self._report = TurnReport(opening.conversation, types.UsageMetadata())
        self._terminated = asyncio.Event()

    async def run(self) -> int:
        opening, agent = self._opening, self._agent
        try:
            await agent.__aenter__()
        except (RuntimeError, OSError, types.AntigravityValidationError) as error:
            lost = "(cannot resume)" in str(error)
            said = f'warning: conversation "{opening.conversation}" not found' if lost else f"fatal error: {error}"
            print(said, file=sys.stderr, flush=True)
            return 1
        if opening.sandbox and not (agent.sandbox_status and agent.sandbox_status.available):
            reason = agent.sandbox_status and agent.sandbox_status.unavailable_reason
            print(f"error: invalid --sandbox: it is not available on this host ({reason})", file=sys.stderr, flush=True)
            return 2
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._terminated.set)
        emit("init", conversation_id=opening.conversation, init={"model": opening.model, "cwd": str(opening.folder)})
        code = 0
        while not code and (line := await asyncio.to_thread(sys.stdin.buffer.readline)):
            code = await self._take_turn(RunnerMessage.model_validate_json(line))
        await self._close()
        return code

    async def _close(self) -> None:
        with suppress(types.AntigravityExecutionError):  # the engine did not exit cleanly, and the result stands
            await self._agent.__aexit__(None, None, None)

    async def _reopen(self) -> None:
        """Resume the conversation in a new engine, since one whose turn ended in an error takes no further turn."""
        await self._close()
        self._agent = await Agent(self._config).__aenter__()

    async def _take_turn(self, message: RunnerMessage) -> int:
        """Print the turn's events, and give the exit code that agy would."""
        report = self._report = TurnReport(self._opening.conversation, self._agent.conversation.total_usage)
        turn = asyncio.create_task(self._answer(message))
        waits = [turn, asyncio.create_task(self._terminated.wait())]
        await asyncio.wait(waits, timeout=message.timeout, return_when=asyncio.FIRST_COMPLETED)
        error = turn.result() if turn.done() else None
        for task in waits:
            task.cancel()
        conversation = self._agent.conversation
        if not conversation.is_idle:
            with suppress(Exception):  # the engine may have gone already
                await conversation.cancel()
        report.add_usage(conversation.total_usage)
        if error != "" and self._terminated.is_set():
            report.end("interrupted", "interrupted")
        elif error is None:
            report.end("print timeout", "print_timeout")
        elif error.startswith(_ENGINE_DIED):
            print(f"fatal error: {error}\nerror: The SDK's engine died during the turn.", file=sys.stderr, flush=True)
        else:
            report.end(error)
        return 0 if error == "" else 3

    async def _answer(self, message: RunnerMessage) -> str:
        """Send the message and report the steps. Gives the error that ended the turn, or an empty text."""
        report, opening = self._report, self._opening
        error = await self._follow([message.text, *map(configuration.part, message.files)])
        # The engine ends the turn at a call of a tool that the job lacks. Like any refusal, that should not.
        while UNKNOWN_TOOL.search(error):
            await self._reopen()
            error = await self._follow([_GO_ON])
        if error or report.insists or report.data is not None:
            return error
        ended = stored.last_reply_ended(database(opening.state, opening.conversation))
        return "" if ended else "The model's reply broke off before its end."

    async def _follow(self, parts: list[object]) -> str:
        conversation = self._agent.conversation
        report, retries = self._report, configuration.retries_in_a_turn(self._opening)
        try:
            await conversation.send(parts)
            # Not the conversation's own method, which keeps every update with all of its text so far.
            async for step in conversation.connection.receive_steps():
                report.add_usage(conversation.total_usage)
                report.add(step)
                # The engine would pay for an excuse after a block, and asks again without end after an empty reply.
                if report.blocked or report.errors_in_a_row > retries:
                    return report.last_error
                if report.insists:
                    break
        except (types.AntigravityExecutionError, types.AntigravityConnectionError) as error:
            return plain_error(str(error))
        return ""

    def _decide(self, call: types.ToolCall) -> types.HookResult:
        opening, tool = self._opening, agy_name(call.name)
        assert opening.rules
        # The engine keeps fetched pages and the output of commands in the conversation's own folder.
        readable = [opening.folder, opening.state / "brain" / opening.conversation]
        if permissions.permits(opening.rules, readable, tool, call.args):
            return types.HookResult(allow=True)
        _, parameter = permissions.TOOLS.get(tool, ("", ""))
        self._report.refuse(tool, str(call.args.get(parameter, "")), _REFUSAL)
        return types.HookResult(allow=False, message=_REFUSAL)
