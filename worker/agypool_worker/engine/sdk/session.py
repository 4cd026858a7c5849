"""One attempt on the SDK."""

import re
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from agypool.model.engine import cli_option, option_refusal
from agypool.model.errors import InvalidInput
from agypool.model.outcome import Outcome
from agypool.model.spec import check_prompt_size
from agypool.model.task import with_attachments
from agypool_worker.engine import schemas
from agypool_worker.engine.access_rules import rules_for
from agypool_worker.engine.agent import agent_for
from agypool_worker.engine.attachments import MAX_WHOLE_TEXT_BYTES, TEXT, Attachment, inspect, inspect_if_readable
from agypool_worker.engine.base import AttemptSetup, EngineSession
from agypool_worker.engine.process import Child
from agypool_worker.engine.sdk.model_names import api_model
from agypool_worker.engine.sdk.request import ConversationSpec, RunnerFile, RunnerMessage, as_line, database

StartRunner = Callable[[ConversationSpec], AbstractContextManager[Child]]

MAX_MESSAGE_BYTES = 25_000_000
"""Once a conversation's messages hold more than 25 MiB of files, the engine silently drops the oldest messages."""
MAX_TEXT_BYTES = 4_000_000
"""This is about the million tokens that a model can hold."""


class SdkSession(EngineSession):
    def __init__(self, setup: AttemptSetup, state: Path, start: StartRunner) -> None:
        record, task, attempt = setup.record, setup.task, setup.record.next_attempt
        if option := cli_option(task):
            raise option_refusal(option)
        if attempt.conversation and not re.fullmatch(r"[a-zA-Z0-9-]{32,}", attempt.conversation):
            raise InvalidInput(f"The sdk engine has no conversation {attempt.conversation}.", Outcome.CONVERSATION_LOST)
        saved = database(state, attempt.conversation or "")
        used = saved.stat().st_size if task.continues and saved.exists() else 0
        files, others = _divide(setup.attached, task.must_read, MAX_MESSAGE_BYTES - used)
        agent = agent_for(task, setup.folder, [*others, *map(inspect_if_readable, setup.earlier_files)])
        # Only a job with tools has a use for the paths.
        has_tools = not agent or "view_file" in agent.tools
        names = [str(file.path) if has_tools else file.path.name for file in files]
        listed = "\n".join(["\n\nThe files in this message, in order:", *names]) if names else ""
        text = attempt.message or with_attachments(task.prompt + listed, (str(file.path) for file in others))
        check_prompt_size(len(text.encode()))
        message = RunnerMessage(text=text, files=[] if attempt.message else files, timeout=attempt.timeout)
        self.message = as_line(message)
        self.must_read = {file.path.name: 0 for file in others if task.must_read and setup.is_unread(file.path.name)}
        model, thinking = api_model(record.job.model, record.effort)
        self._start = start
        self._spec = ConversationSpec(
            conversation=attempt.conversation or str(uuid.uuid4()),
            # A conversation that was named but never got its prompt may not have been saved.
            must_exist=task.continues or attempt.message is not None,
            api_model=model,
            thinking=thinking,
            folder=setup.folder,
            state=state,
            agent=agent,
            answer_schema=schemas.for_engine(task.answer_schema) if task.answer_schema else None,
            rules=None if task.access == "yolo" else rules_for(task, [setup.folder], setup.files_folder),
            sandbox=task.sandbox,
        )

    def open(self) -> AbstractContextManager[Child]:
        return self._start(self._spec)


def _divide(paths: Sequence[Path], must_read: bool, room: int) -> tuple[list[RunnerFile], list[Attachment]]:
    """Divide the files into those that go in the message, and those that the model has to open."""
    files, others = [], []
    room_for_text = MAX_TEXT_BYTES if must_read else MAX_WHOLE_TEXT_BYTES
    for file in map(inspect, paths):
        is_text = file.media_type == TEXT
        limit = min(room, room_for_text) if is_text else room
        text = file.text() if is_text and file.size <= limit else None
        if file.media_type and file.size <= limit and (text or not is_text):
            files.append(RunnerFile(path=file.path, media_type=file.media_type, start=file.start, decoded_text=text))
            room, room_for_text = room - file.size, room_for_text - (file.size if is_text else 0)
        elif not must_read or not file.size or (file.media_type and not is_text):
            file.trim()
            others.append(file)
        elif file.size > limit:
            problem = f"{file.path.name} has {file.size:,} bytes, and {max(limit, 0):,} fit in the message. Split it."
            raise InvalidInput(problem)
        else:
            raise InvalidInput(f"{file.path.name} is not a PDF, an image or text in a known encoding. Convert it.")
    return files, others
