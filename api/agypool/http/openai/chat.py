"""Turns a request into a job, in the conversation that its transcript extends or in a new one. These calls block."""

from contextlib import suppress

from agypool.client.session import Session
from agypool.http.openai import messages
from agypool.http.openai.answer_format import answer_format_of
from agypool.http.openai.errors import refusal
from agypool.http.openai.prompt import compose
from agypool.http.openai.request import parse
from agypool.http.openai.wire import Reply
from agypool.model.base import digest
from agypool.model.errors import Conflict, NotFound
from agypool.model.holds import Work, hold
from agypool.remote.chat_jobs import ChatJobs, Conversation, RequestKey, StartedTurn


class Chat:
    def __init__(self, session: Session, body: bytes, key: str | None = None) -> None:
        """Check the request, so that a wrong one costs the chat nothing."""
        self.request = parse(body)
        self.answer_format = answer_format_of(self.request)
        self.key = RequestKey(key, self.request.fingerprint) if key else None
        self.jobs = ChatJobs(session, self.request.choice(session.settings.all_tiers), self.key)
        self._messages = messages.read(self.request.messages)
        self._hashes = messages.hashes(digest([self.jobs.choice.model, self.jobs.choice.effort]), self._messages)
        self._instructions_hash = digest(self.answer_format.instructions)

    def start(self, replay: bool = False) -> StartedTurn:
        """Submit the turn, or give the one that its key has started already."""
        if earlier := self.jobs.find_earlier():
            return earlier
        try:
            return self._start_new(replay)
        except Conflict:
            if rival := self.jobs.find_earlier():  # it was submitted meanwhile, with another conversation
                return rival
            raise

    def remember(self, reply: Reply, job_id: str) -> None:
        """Note which job gave this reply, so that the next request can continue its conversation."""
        answered = messages.extended(self._hashes[-1], messages.answered(reply.content or "", reply.calls))
        self.jobs.remember(answered, job_id, self._instructions_hash)

    def _start_new(self, replay: bool) -> StartedTurn:
        """Submit the turn. With `replay`, or if no conversation has the transcript, a new one is told all of it."""
        fleet = self.jobs.read_fleet()
        held = hold(fleet, Work(self.jobs.queue))
        if refused := refusal(held.waiting if held else None, fleet.at):
            raise refused
        ends = [count for count, message in enumerate(self._messages[:-1], 1) if message.role == "assistant"]
        longest_first = {self._hashes[count]: count for count in reversed(ends)}
        if not replay and (conversation := self.jobs.take_conversation(longest_first, fleet)):
            with suppress(NotFound):  # its last job was forgotten a moment ago
                return self._submit(conversation)
        return self._submit(Conversation())

    def _submit(self, conversation: Conversation) -> StartedTurn:
        is_told = conversation.instructions_hash == self._instructions_hash
        instructions = None if is_told else self.answer_format.instructions
        new, mark = self._messages[conversation.messages :], self._hashes[-1][:12]
        prompt, files = compose(new, mark, instructions, opens=not conversation.last_job, present=conversation.files)
        return self.jobs.submit(prompt, files, self.answer_format.schema, conversation)
