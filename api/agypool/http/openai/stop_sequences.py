"""Ends a reply at a stop sequence. agy has none, so its turn runs to the end, and the rest is dropped."""

from collections.abc import Iterable


class StopSequences:
    """Takes a reply piece by piece, and gives the text that may be sent."""

    def __init__(self, stops: Iterable[str]) -> None:
        self._stops = list(filter(None, stops))
        self._held = ""
        self.sent = ""
        self.has_stopped = False

    def feed(self, text: str, last: bool = False) -> str:
        if self.has_stopped:
            return ""
        text = self._held + text
        found = [(at + len(stop), at) for stop in self._stops if (at := text.find(stop)) >= 0]
        if found:
            self.has_stopped, end = True, min(found)[1]  # the one that is complete first, however the text is cut
        elif last:
            end = len(text)
        else:
            starts = range(max(len(text) - max(map(len, self._stops), default=0), 0), len(text))
            end = next((at for at in starts if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
        self._held = text[end:]
        self.sent += text[:end]
        return text[:end]
