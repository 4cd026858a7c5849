"""One model run: choose what happens to each prompt, log it, and play it."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from agypool_sim import STARTED, answers, failures
from agypool_sim.account import Account
from agypool_sim.agents import ALL_TOOLS, load_agent
from agypool_sim.conversation import Conversation
from agypool_sim.files import named_files
from agypool_sim.flags import Flags
from agypool_sim.job import Job
from agypool_sim.models import InvalidModel, quota_group, select_model
from agypool_sim.process import FOREVER, Interrupted, Process, start_child
from agypool_sim.prompts import BadInput, read_prompts
from agypool_sim.scenario import Scenario
from agypool_sim.settings import Settings, load_schema
from agypool_sim.turn import Turn, TurnOver
from agypool_sim.wire import STDERR, Json, Wire, warn, write

# Every other action is the function of its own name in answers or failures.
_PLAYED_AS = {"write": "write_file", "lose_conversation": "answer", "hang_before_init": "hang"}


class Launch:
    def __init__(self, flags: Flags, scenario: Scenario, account: Account, wire: Wire) -> None:
        self.flags, self.scenario, self.account, self.wire = flags, scenario, account, wire
        self.process = Process()
        self.settings = Settings(flags)
        self.schema = load_schema(flags)
        self.agent = load_agent(flags.text("agent"), self.settings.workspace, scenario)
        os.chdir(self.settings.workspace[0])
        self.model, self.model_error = flags.text("model"), ""
        try:
            self.model = select_model(self.model, flags.text("effort"), scenario)
        except InvalidModel as error:
            self.model_error = str(error)
        self.number = 0
        self.action: Json = {}
        self.turns: list[Turn] = []

    def run(self) -> int:
        code = 141
        with suppress(BrokenPipeError):
            code = self._converse()
        if self.number:
            tokens = sum(turn.tokens for turn in self.turns)
            self._log("end", exit=code, action=self.action["do"], tokens=tokens)
        return code

    def _converse(self) -> int:
        if self.scenario.may_play("noise"):
            # This has to come before stdin is read, and so before the job and its action are known.
            write(STDERR, (b"warning: " + b"noise " * 165 + b"\n") * 200)
        try:
            for prompt in read_prompts(self.flags, self.process):
                self._play(self._next_turn(prompt) if self.turns else self._first_turn(prompt))
        except TurnOver as over:
            return over.code
        except BadInput as error:
            self.wire.fail_at_startup(error.message)
            return error.code
        except Interrupted:
            return 1 if self.turns else self.wire.fail_at_startup("context canceled", reason="interrupted")
        return 0

    def _first_turn(self, prompt: str) -> Turn:
        wanted = self.flags.text("conversation")
        earlier = Conversation.load(wanted) if wanted else None
        if not wanted and self.flags.is_on("continue"):
            earlier = Conversation.latest()
        job = self._job(prompt, earlier)
        key = job.key
        self.number = self.account.next_launch()
        credits_used = self._choose_action(job)
        if earlier and self.action["do"] == "lose_conversation":
            earlier.forget()
            earlier, job = None, self._job(prompt, None)
        conversation = earlier or Conversation()
        self._log(
            "start",
            time=STARTED,
            argv=sys.argv[1:],
            cwd=str(Path.cwd()),
            env=sorted(os.environ),
            prompt=prompt,
            conversation_id=conversation.id,
            resumed=earlier is not None,
            model=self.model,
            agent=self.agent.name or None,
            tools=self.agent.tools,
            schema=self.schema,
            print_timeout=self.flags.print_timeout,
            job=key,
            action=self.action["do"],
            credits=credits_used,
            version=self.scenario.version,
        )
        self._write_log_file(conversation)
        self._start_up(job)
        if wanted and not earlier:
            warn(f'warning: conversation "{wanted}" not found')
        turn = self._begin(prompt, conversation, job)
        conversation.mark_latest()
        conversation.leave_traces()
        self.wire.event("init", conversation_id=conversation.id, init=self._init())
        turn.step("user_input")
        if earlier:
            turn.step("system_message")
        return turn

    def _next_turn(self, prompt: str) -> Turn:
        conversation = self.turns[-1].conversation
        job = self._job(prompt, conversation)
        credits_used = self._choose_action(job)
        self._log("turn", prompt=prompt, job=job.key, action=self.action["do"], credits=credits_used)
        turn = self._begin(prompt, conversation, job)
        turn.step("user_input")
        return turn

    def _job(self, prompt: str, conversation: Conversation | None) -> Job:
        return (conversation and conversation.unfinished) or Job.from_prompt(prompt, self.settings.readable_folders)

    def _choose_action(self, job: Job) -> bool:
        """Set the action for this turn, and tell whether it runs on purchased credits."""
        group, resets_in = quota_group(self.model), None
        if not self.scenario.signed_in:
            self.action = {"do": "auth"}
        elif self.model_error:
            self.action = {"do": "invalid_model"}
        elif self.agent.unknown_tool:
            self.action = {"do": "unknown_tool"}
        elif self.scenario.outage:
            self.action = self.scenario.outage
        elif (resets_in := self.account.spend(group)) is not None and not self.settings.uses_credits:
            self.action = {
                "do": "quota",
                "resets_in": resets_in if self.scenario.quota[group].get("hint", True) else None,
            }
        else:
            self.action = self.account.next_action(job, self.number)
        self.process.ignores_term = self.action.get("ignore_term", False)
        return resets_in is not None and self.settings.uses_credits

    def _start_up(self, job: Job) -> None:
        self._start_children()
        self.process.pause(job.seconds(self.scenario.startup))
        name = self.action["do"]
        if name not in ("auth", "eligibility", "hang_before_init", "invalid_model") or self.action.get("midrun"):
            return
        self.process.pause(FOREVER if name == "hang_before_init" else job.seconds(self.action.get("delay", 0)))
        if name == "auth":
            raise TurnOver(self.wire.fail_signed_out())
        raise TurnOver(self.wire.fail_at_startup(self.model_error or failures.ELIGIBILITY_ERROR))

    def _start_children(self) -> None:
        for kind in self.action.get("children", []):
            self._log("child", pid=start_child(kind), parent=os.getpid(), kind=kind)

    def _begin(self, prompt: str, conversation: Conversation, job: Job) -> Turn:
        """Save the request before anything is printed, so that whoever has seen the id can resume it."""
        if self.turns:
            self._start_children()
        conversation.turns += 1
        conversation.unfinished = job
        conversation.prompts.append(prompt)
        named = named_files(prompt, self.settings.readable_folders)
        conversation.named = list(dict.fromkeys(conversation.named + named))
        conversation.record("user", prompt)
        conversation.save()
        turn = Turn(
            conversation=conversation,
            job=job,
            action=self.action,
            wire=self.wire,
            process=self.process,
            settings=self.settings,
            agent=self.agent,
            schema=self.schema,
            model=self.model,
            print_timeout=self.flags.print_timeout,
            delay=job.seconds(self.action.get("delay", self.scenario.delay)),
        )
        self.turns.append(turn)
        return turn

    def _play(self, turn: Turn) -> None:
        name: str = self.action["do"]
        name = _PLAYED_AS.get(name, name)
        failure: Callable[[Turn], None] | None = getattr(failures, name, None)
        try:
            turn.conversation.save()
            if self.action.get("kill_parent"):
                self.process.pause(0.3)
                self.process.kill_parent()
            # A failure comes at once unless it has a delay of its own.
            turn.wait(turn.delay if failure and name != "hang" and "delay" in self.action else 0)
            (failure or getattr(answers, name))(turn)
        except Interrupted:
            if turn.conversation.unfinished:
                turn.end(error="interrupted", finished_reason="interrupted")
            raise
        except TurnOver as over:
            if over.ends_process:
                raise

    def _init(self) -> Json:
        init = {
            "model": self.flags.text("model"),
            "cwd": self.settings.workspace[0],
            "tools": sorted(ALL_TOOLS),  # all of them, whatever the agent has
            "permission_mode": "always-proceed" if self.settings.skips_permissions else "request-review",
            "agent": self.agent.name,
            "json_schema": self.schema,
        }
        return {key: value for key, value in init.items() if value}

    def _write_log_file(self, conversation: Conversation) -> None:
        if path := self.flags.text("log-file"):
            with suppress(OSError):
                Path(path).write_text(f"agy-sim {self.scenario.version}: conversation {conversation.id}\n")

    def _log(self, event: str, **fields: object) -> None:
        self.account.log(event, **{"pid": os.getpid(), "launch": self.number, **fields})
