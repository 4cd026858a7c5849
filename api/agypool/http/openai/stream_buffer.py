"""Decides which of agy's text goes into a stream, given that nothing sent can be taken back."""

from collections.abc import Collection

from agypool.http.openai.errors import ChatError


class StreamBuffer:
    """Each method gives the text to send now, or raises if the stream can no longer become the answer."""

    def __init__(self) -> None:
        self.sent = ""
        self._answer_at = 0
        """What was sent before this was followed by a tool call: narration, which a retry need not repeat."""
        self._received = ""
        self._held = ""
        self._is_repeating = False
        self._unread: set[str] = set()

    def restart(self, unread: Collection[str] | None = None) -> None:
        """Begin an attempt, which tells the answer from its start. `unread` is None if it keeps what was read."""
        self._received, self._held, self._is_repeating = "", "", bool(self.sent)
        self._unread = self._unread if unread is None else set(unread)

    def tool(self, opened: Collection[str] = ()) -> str:
        self._unread.difference_update(opened)
        text = self.text("")
        if not self._is_repeating:
            self._answer_at = len(self.sent)
        return text

    def text(self, delta: str) -> str:
        self._received += delta
        self._held += delta
        # An answer that has not looked at the attachments will be asked for again.
        return "" if self._unread else self._release(last=False)

    def finish(self, response: str) -> str:
        """Give the rest of the final response. The deltas so far must have been its text."""
        if response.startswith(self._received):
            self._held += response[len(self._received) :]
        elif not self.sent:
            self._held = response
        elif not "".join(self._received.split()).endswith("".join(response.split())):
            raise _diverged()
        return self._release(last=True)

    def _release(self, last: bool) -> str:
        text = self._beyond_what_was_sent(last) if self._is_repeating else self._held
        if text is None:
            return ""
        self._held, self._is_repeating = "", False
        self.sent += text
        return text

    def _beyond_what_was_sent(self, last: bool) -> str | None:
        """Give the held text that follows what was sent, or None while the retry is still repeating that."""
        answer = self.sent[self._answer_at :]
        for known in (self.sent, answer if answer.strip() else ""):
            if self._held.startswith(known):
                return self._held[len(known) :]
            if last and known.strip() == self._held.strip():
                return ""
            if not last and known.startswith(self._held):
                return None
        raise _diverged()


def _diverged() -> ChatError:
    message = "The reply was cut short, and agy went on with other words than those already sent. Ask again."
    return ChatError(502, "REPLY_INTERRUPTED", message)
