"""One attempt on agy."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from agypool.model.outcome import Outcome
from agypool.model.spec import check_prompt_size
from agypool.model.task import DEFAULT_AGENT, with_attachments
from agypool_worker.decisions.verdict import Verdict
from agypool_worker.engine import schemas
from agypool_worker.engine.access_rules import rules_for
from agypool_worker.engine.agent import agent_for
from agypool_worker.engine.attachments import inspect_if_readable
from agypool_worker.engine.base import AttemptSetup, EngineSession
from agypool_worker.engine.causes import Cause
from agypool_worker.engine.cli import agent_file, command
from agypool_worker.engine.cli.agent_support import AgentSupport, may_be_at_fault, shown_fault
from agypool_worker.engine.cli.binary import Binary, Capabilities
from agypool_worker.engine.cli.text_parts import prepare_for_reading
from agypool_worker.engine.process import Child
from agypool_worker.engine.transcript import Transcript, field


class CliSession(EngineSession):
    def __init__(self, setup: AttemptSetup, binary: Binary, capabilities: Capabilities, support: AgentSupport) -> None:
        self._setup, self._binary, self._support = setup, binary, support
        task, attempt = setup.task, setup.record.next_attempt
        files, must_read = prepare_for_reading(setup.attached, task)
        self.must_read = {name: lines for name, lines in must_read.items() if setup.is_unread(name)}
        text = attempt.message or with_attachments(task.prompt, (str(file.path) for file in files))
        check_prompt_size(len(text.encode()))
        self.message = command.user_message(text)
        self._agent = agent_for(task, setup.folder, [*files, *map(inspect_if_readable, setup.earlier_files)])
        self._file = self._place_agent(capabilities)
        self._arguments = self._command_line(capabilities)

    @contextmanager
    def open(self) -> Iterator[Child]:
        setup = self._setup
        if setup.task.answer_schema:
            setup.schema_file.write_text(schemas.for_engine(setup.task.answer_schema))
        if self._agent and not self._file:
            agent_file.remove(setup.workspace)  # a worker that was killed may have left it
        file_in_place = self._file.in_place() if self._file else nullcontext()
        with file_in_place, self._binary.start(self._arguments, setup.folder, setup.extra_env) as child:
            yield child

    def must_stop(self, transcript: Transcript) -> Cause | None:
        return Cause(Outcome.INTERRUPTED, "") if self._file and shown_fault(transcript, self._file) else None

    def amend(self, transcript: Transcript, verdict: Verdict) -> Verdict:
        agent, support, succeeded = self._agent, self._support, verdict.outcome is Outcome.SUCCESS
        if not agent:
            return verdict
        if not self._file:
            if succeeded and self._setup.record.default_agent:
                support.count_fallback(agent)
            return verdict
        if fault := shown_fault(transcript, self._file):
            support.refuse(agent, fault)
            message = f"The pool's agent does not work here ({fault}). The job goes on with agy's own."
            return replace(verdict, outcome=Outcome.INTERRUPTED, message=message, data=None, default_agent=True)
        if succeeded and field(transcript.init, "agent", str) == agent_file.NAME:
            support.proven.add(agent.kind)
        elif succeeded and not self._setup.record.next_attempt.conversation:
            support.refuse(agent, "agy ran its own in its place")
        doubted = agent.kind not in support.proven and may_be_at_fault(transcript, verdict, self._setup.record.job)
        return replace(verdict, default_agent=doubted)

    def _place_agent(self, capabilities: Capabilities) -> agent_file.AgentFile | None:
        if not self._agent or self._setup.record.default_agent:
            return None
        if "--agent" not in capabilities.flags:
            self._support.refuse(self._agent, "it has no --agent")
        return None if self._agent.kind in self._support.refused else agent_file.place(self._agent, self._setup)

    def _command_line(self, capabilities: Capabilities) -> list[str]:
        setup, task, file, binary = self._setup, self._setup.task, self._file, self._binary
        paths = [setup.folder, file.link] if file and file.link else [setup.folder]
        rules = rules_for(task, paths, setup.files_folder)
        if file and file.folder != setup.folder:
            paths.append(file.folder)
            rules = replace(rules, deny=[*rules.deny, f"write_file({file.folder}/)"])
        permissions = command.permission_settings(rules, task.access == "yolo", binary.global_settings())
        named_agent = None if task.agent == DEFAULT_AGENT else task.agent
        agent = agent_file.NAME if file else named_agent
        return command.arguments(setup, paths, agent, binary.run_settings() | permissions, capabilities)
