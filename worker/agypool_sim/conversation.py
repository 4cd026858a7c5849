"""Conversations on disk, under the names that agy uses. The .db file holds JSON, not SQLite."""

import json
import os
from contextlib import suppress
from pathlib import Path

from agypool_sim.job import Job


def sim_home() -> Path:
    return Path(os.environ.get("AGY_SIM_HOME") or "~/.agy-sim").expanduser()


def state_folder() -> Path:
    return sim_home() / ".gemini" / "antigravity-cli"


def new_id() -> str:
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-8{digits[17:20]}-{digits[20:]}"


class Conversation:
    def __init__(self) -> None:
        self.id = new_id()
        self.steps = 0
        self.turns = 0
        self.seconds = 0.0
        self.context_bytes = 0
        self.input_tokens = 0
        self.output_tokens = 0
        self.named: list[str] = []
        self.opened: dict[str, str] = {}
        self.last_output: object = None
        self.unfinished: Job | None = None
        self.prompts: list[str] = []

    @classmethod
    def load(cls, conversation_id: str) -> Conversation | None:
        if "/" in conversation_id:
            return None
        try:
            saved = json.loads(_file(conversation_id).read_bytes())
        except OSError, ValueError:
            return None
        conversation = cls()
        vars(conversation).update(saved, unfinished=saved["unfinished"] and Job(*saved["unfinished"]))
        return conversation

    @classmethod
    def latest(cls) -> Conversation | None:
        """The conversation last used in the working directory."""
        with suppress(OSError):
            return cls.load(_latest_marker().read_text())
        return None

    def save(self) -> None:
        job = self.unfinished
        saved = vars(self) | {"unfinished": job and [job.request, job.key, job.files, job.spent]}
        _replace(_file(self.id), json.dumps(saved))

    def leave_traces(self) -> None:
        """Write the files that agy keeps beside a conversation."""
        for folder, ending in (("annotations", "pbtxt"), ("implicit", "pb")):
            (state_folder() / folder).mkdir(exist_ok=True)
            (state_folder() / folder / f"{self.id}.{ending}").touch()

    def mark_latest(self) -> None:
        _replace(_latest_marker(), self.id)

    def forget(self) -> None:
        _file(self.id).unlink(missing_ok=True)

    def record(self, role: str, text: str) -> None:
        """Add to the context that later calls pay for, and to the transcript."""
        self.context_bytes += len(text.encode("utf-8", "replace"))
        logs = state_folder() / "brain" / self.id / ".system_generated" / "logs"
        logs.mkdir(parents=True, exist_ok=True)
        with (logs / "transcript.jsonl").open("a") as transcript:
            transcript.write(json.dumps({"role": role, "content": text}) + "\n")


def _file(conversation_id: str) -> Path:
    return state_folder() / "conversations" / f"{conversation_id}.db"


def _latest_marker() -> Path:
    # A file per directory, where agy has one shared index, keeps a launch's cost independent of history.
    return state_folder() / "cache" / "latest" / Job.from_prompt(str(Path.cwd()), []).key


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Drafts stay out of conversations/, where one left by SIGKILL would pass for a conversation.
    draft = state_folder() / f".draft-{os.getpid()}"
    draft.write_text(text)
    draft.replace(path)
