"""Defines the live events of a job. The final answer always comes from the result, never from these."""

from collections.abc import Iterator, Sequence
from typing import Literal

from agypool.model.base import Model
from agypool.model.job import Attempt, Job, ToolCall

START = "0-0"
EVENT_ID = r"^[0-9]{1,9}-[0-9]{1,9}$"
_LAST = 999_999_999


class Event(Model):
    id: str = ""
    """Has the form ATTEMPT-NUMBER. Pass it as `after` to get the events that follow this one."""
    type: Literal["attempt_started", "text", "tool", "attempt_ended", "ended"]
    text: str | None = None
    tool: ToolCall | None = None
    attempt: Attempt | None = None
    job: Job | None = None


def position(event_id: str) -> tuple[int, int]:
    """Split an event's id into its attempt and its number, which sort in the order of the events."""
    attempt, _, number = event_id.partition("-")
    return int(attempt), int(number)


def events_after(cursor: str, job: Job, live: Sequence[Event]) -> list[Event]:
    """List the events after the cursor. `live` holds the worker's, and the rest follow from the job's record."""
    at = position(cursor)
    every_event = (event for attempt in job.attempts for event in _of_attempt(job, attempt, live, at))
    events = [event for event in every_event if position(event.id) > at]
    if job.state.ended:
        events.append(Event(id=f"{len(job.attempts)}-{_LAST}", type="ended", job=job))
    return events


def _of_attempt(job: Job, attempt: Attempt, live: Sequence[Event], at: tuple[int, int]) -> Iterator[Event]:
    number = attempt.number
    yield Event(id=f"{number}-0", type="attempt_started", attempt=attempt)
    own = [event for event in live if position(event.id)[0] == number]
    yield from own
    if not attempt.outcome:
        return
    # A quick attempt writes no live events, and old ones expire. Their ids here lie beyond any live one.
    first = _LAST - 2 - len(attempt.tool_calls)
    if not own and not (number, 0) < at < (number, first):
        for index, call in enumerate(attempt.tool_calls):
            yield Event(id=f"{number}-{first + index}", type="tool", tool=call)
        if text := job.response if attempt.outcome == "SUCCESS" else attempt.partial_response:
            yield Event(id=f"{number}-{_LAST - 2}", type="text", text=text)
    yield Event(id=f"{number}-{_LAST - 1}", type="attempt_ended", attempt=attempt)
