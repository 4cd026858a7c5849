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

from agypool_worker.engine.sdk import configuration, permissions, probes, stop_reason
from agypool_worker.engine.sdk.events import UNKNOWN_TOOL, TurnReporter, agy_name, emit, plain_error
from agypool_worker.engine.sdk.request import ConversationSpec, RunnerMessage, RunnerRequest, database

_REFUSAL = "Matches user-configured deny rule. This job may not do that, so go on without it."
_GO_ON = "You do not have that tool. Answer the request without it."
_ENGINE_DIED = ("Harness process exited", "Error in reader loop")


def warm_up() -> None:
    """Do in the fork server what each runner would otherwise do for itself."""

    # The SDK logs prompts and errors that the events report anyway.
    logging.disable()
    RunnerRequest.model_rebuild()
    RunnerMessage.model_rebuild()


def main() -> int:
    """Serve the request on stdin, and give the exit code."""
    request = RunnerRequest.model_validate_json(sys.stdin.buffer.readline())
    os.environ.update(request.env)
    if not request.spec:
        print(json.dumps(probes.list_models(request.cloud)), flush=True)
        return 0
    os.chdir(request.spec.folder)
    return asyncio.run(Runner(request.spec, request.cloud).run())


class Runner:
    def __init__(self, spec: ConversationSpec, cloud: bool) -> None:
        self._spec = spec

        # The SDK copies its configuration, and a method in place of this function would make it copy the runner.
        async def decide(call: types.ToolCall) -> types.HookResult:
            return self._decide(call)

        permission_hooks = [hooks.pre_tool_call_decide(decide)] if spec.rules else []
        self._config = configuration.configure(spec, cloud, permission_hooks)
        self._agent = Agent(self._config)
        self._reporter = TurnReporter(spec.conversation, types.UsageMetadata())
        self._terminated = asyncio.Event()

    async def run(self) -> int:
        spec, agent = self._spec, self._agent
        try:
            await agent.__aenter__()
        except (RuntimeError, OSError, types.AntigravityValidationError) as error:
            lost = "(cannot resume)" in str(error)
            said = f'warning: conversation "{spec.conversation}" not found' if lost else f"fatal error: {error}"
            print(said, file=sys.stderr, flush=True)
            return 1
        if spec.sandbox and not (agent.sandbox_status and agent.sandbox_status.available):
            reason = agent.sandbox_status and agent.sandbox_status.unavailable_reason
            print(f"error: invalid --sandbox: it is not available on this host ({reason})", file=sys.stderr, flush=True)
            return 2
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._terminated.set)
        emit("init", conversation_id=spec.conversation, init={"model": spec.api_model, "cwd": str(spec.folder)})
        code = 0
        while not code and (line := await asyncio.to_thread(sys.stdin.buffer.readline)):
            code = await self._take_turn(RunnerMessage.model_validate_json(line))
        await self._close()
        return code

    async def _close(self) -> None:
        with suppress(types.AntigravityExecutionError):  # the engine did not exit cleanly, and the result stands
            await self._agent.__aexit__(None, None, None)

    async def _take_turn(self, message: RunnerMessage) -> int:
        """Print the turn's events, and give the exit code that agy would."""
        reporter = self._reporter = TurnReporter(self._spec.conversation, self._agent.conversation.total_usage)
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
        reporter.add_usage(conversation.total_usage)
        if error != "" and self._terminated.is_set():
            reporter.end("interrupted", "interrupted")
        elif error is None:
            reporter.end("print timeout", "print_timeout")
        elif error.startswith(_ENGINE_DIED):
            print(f"fatal error: {error}\nerror: The SDK's engine died during the turn.", file=sys.stderr, flush=True)
        else:
            reporter.end(error)
        return 0 if error == "" else 3

    async def _answer(self, message: RunnerMessage) -> str:
        """Send the message and report the steps. Return the error that ended the turn, or an empty text."""
        reporter, spec = self._reporter, self._spec
        error = await self._follow([message.text, *map(configuration.message_part, message.files)])
        # The engine ends the turn when the model calls a tool that the job lacks, but a refusal should not end it.
        while UNKNOWN_TOOL.search(error):
            await self._close()  # an engine whose turn ended in an error takes no further turn
            self._agent = await Agent(self._config).__aenter__()
            error = await self._follow([_GO_ON])
        if error or reporter.too_many_refusals or reporter.data is not None:
            return error
        ended = stop_reason.last_reply_ended(database(spec.state, spec.conversation))
        return "" if ended else "The model's reply broke off before its end."

    async def _follow(self, parts: list[object]) -> str:
        conversation = self._agent.conversation
        reporter, retries = self._reporter, configuration.retries_in_a_turn(self._spec)
        try:
            await conversation.send(parts)
            # The conversation's own `receive_steps` would keep every update with all of its text so far.
            async for step in conversation.connection.receive_steps():
                reporter.add_usage(conversation.total_usage)
                reporter.add(step)
                # Left alone, the engine pays for an apology after a block, and retries an empty reply without end.
                if reporter.blocked or reporter.errors_in_a_row > retries:
                    return reporter.last_error
                if reporter.too_many_refusals:
                    break
        except (types.AntigravityExecutionError, types.AntigravityConnectionError) as error:
            return plain_error(str(error))
        return ""

    def _decide(self, call: types.ToolCall) -> types.HookResult:
        spec, tool = self._spec, agy_name(call.name)
        assert spec.rules
        # The engine keeps fetched pages and the output of commands in the conversation's own folder.
        readable = [spec.folder, spec.state / "brain" / spec.conversation]
        if permissions.permits(spec.rules, readable, tool, call.args):
            return types.HookResult(allow=True)
        _, parameter, _ = permissions.TOOLS.get(tool, ("", "", ""))
        self._reporter.refuse(tool, str(call.args.get(parameter, "")), _REFUSAL)
        return types.HookResult(allow=False, message=_REFUSAL)
