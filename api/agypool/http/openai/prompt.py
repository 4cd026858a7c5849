"""Turns messages into one prompt for agy, with its files."""

import json
from collections.abc import Collection, Sequence

from agypool.documents.media import split_text
from agypool.http.openai.messages import Message
from agypool.model.errors import InvalidInput
from agypool.model.spec import MAX_FILES, MAX_PROMPT_BYTES

_OPENING = """\
You are the assistant in a chat that an application relays to you. Follow its system and developer messages, and write \
only the assistant's next message. Your workspace is not the user's: use none of your own tools, except to open every \
file that is listed to be opened. A message ends only at the closing tag that matches its opening tag."""
_IN_FILES = """\
The next part of the chat, with its instructions, is too long for one message. It is in the {count} attached files \
named chat-{mark}-NUMBER.txt, which join in the order of their numbers. Read each to its end, then act as if their \
text stood here."""
_ROOM_FOR_A_PATH = 400


def compose(
    messages: Sequence[Message], mark: str, instructions: str | None, opens: bool, present: Collection[str] = ()
) -> tuple[str, dict[str, bytes]]:
    """Give the prompt, and the files not yet `present`. `mark` hashes the messages, so none can forge its tags."""
    opening = [_OPENING] if opens else []
    body = "\n\n".join(filter(None, [instructions, *(_tagged(message, mark) for message in messages)]))
    files = {name: content for each in messages for name, content in each.files.items() if name not in present}
    prompt = "\n\n".join([*opening, body])
    if len(prompt.encode()) + _ROOM_FOR_A_PATH * len(files) > MAX_PROMPT_BYTES:
        parts = {f"chat-{mark}-{number:03}.txt": part for number, part in enumerate(split_text(body.encode()), 1)}
        prompt, files = "\n\n".join([*opening, _IN_FILES.format(count=len(parts), mark=mark)]), parts | files
    if len(files) > MAX_FILES:
        # Hosts know this code, and compact the chat when they see it.
        raise InvalidInput(
            f"The chat exceeds the context window: its text and attachments come to {len(files):,} files, and a turn "
            f"takes {MAX_FILES}. Shorten it.",
            "context_length_exceeded",
        )
    return prompt, files


def _tagged(message: Message, mark: str) -> str:
    tag = f"{message.role}-{mark}"
    about = "".join(f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in message.about.items())
    calls = [f"Call {number}: {call}" for number, call in enumerate(message.calls, 1)]
    return "\n".join(filter(None, [f"<{tag}{about}>", message.text, *calls, f"</{tag}>"]))
