"""Reduces a chat's messages to what they say, so that two spellings of one transcript have one hash."""

import base64
import hashlib
import json
import mimetypes
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from urllib.parse import unquote_to_bytes

from agypool.http.openai.request import Call, ContentPart, RequestMessage
from agypool.model.base import digest, replace_surrogates
from agypool.model.errors import InvalidInput


@dataclass(frozen=True)
class Message:
    role: str
    text: str
    about: dict[str, str | int] = field(default_factory=dict)
    """Says who spoke, or which call this is the result of."""
    calls: Sequence[str] = ()
    files: dict[str, bytes] = field(default_factory=dict)
    """Holds the files by name. A name holds a hash of the content, and stands in the text."""


def read(messages: Sequence[RequestMessage]) -> list[Message]:
    transcript = []
    # The model never sees the ids of its calls, so a result names its call by position.
    calls: dict[str | None, dict[str, str | int]] = {}
    for index, message in enumerate(messages):
        files: dict[str, bytes] = {}
        parts = enumerate(message.content)
        text = "\n".join(_text(part, files, f"messages.{index}.content.{at}") for at, part in parts)
        if message.role == "assistant":
            made = message.tool_calls or []
            calls |= {call.id: {"tool": call.function.name, "call": number} for number, call in enumerate(made, 1)}
            transcript.append(answered(text, made, files))
        elif message.role != "tool":
            transcript.append(Message(message.role, text, {"name": message.name} if message.name else {}, files=files))
        elif message.tool_call_id in calls:
            transcript.append(Message("tool", text, calls[message.tool_call_id], files=files))
        else:
            raise InvalidInput(f"messages.{index}.tool_call_id names no call of an earlier assistant message.")
    return transcript


def answered(text: str, calls: Iterable[Call], files: dict[str, bytes] | None = None) -> Message:
    """Normalise an assistant's message. Hosts trim a reply, and write its arguments anew, before they send it back."""
    return Message("assistant", text.strip(), calls=[_canonical(call) for call in calls], files=files or {})


def hashes(start: str, transcript: Iterable[Message]) -> list[str]:
    """Hash every prefix of the transcript, so that item N stands for the first N messages."""
    return list(accumulate(transcript, extended, initial=start))


def extended(before: str, message: Message) -> str:
    return digest([before, message.role, message.text, message.about, message.calls], 40)


def _canonical(call: Call) -> str:
    name, arguments = call.function.name, call.function.arguments
    try:
        value = replace_surrogates(json.loads(arguments or "{}", parse_float=_number))
        return json.dumps({name: value}, sort_keys=True, ensure_ascii=False)
    except ValueError, RecursionError:
        return json.dumps({name: arguments}, ensure_ascii=False)


def _number(text: str) -> float:
    """Read 2.0 as 2, since JavaScript writes it so."""
    return int(number) if (number := float(text)).is_integer() else number


def _text(part: ContentPart, files: dict[str, bytes], where: str) -> str:
    match part:
        case ContentPart(type="text", text=str(text)) | ContentPart(type="refusal", refusal=str(text)):
            return text
        case ContentPart(type="image_url", image_url=image) if image:
            name, address = "image", image.url
        case ContentPart(type="file", file=file) if file and file.file_data:
            name, address = file.filename or "file", file.file_data
            address = address if ":" in address[:10] else f"data:;base64,{address}"
        case ContentPart(type="file"):
            raise InvalidInput(f"{where} needs `file.file_data`. Files are sent inline; there is no `file_id`.")
        case _:
            raise InvalidInput(f"{where} has type {part.type}, and no `{part.type}`.")
    media_type, content = _decoded(address, where)
    name = re.sub(r"[^A-Za-z0-9.-]", "_", name)[-60:]
    # agy tells the kind of a file by its extension.
    extension = mimetypes.guess_extension(media_type) or _extension(media_type)
    extension = "" if re.search(r"\.[A-Za-z][A-Za-z0-9]{0,4}$", name) else extension
    name = f"{hashlib.sha256(content).hexdigest()[:16]}-{name}{extension}"
    files[name] = content
    return f"[attached file {name}]"


def _extension(media_type: str) -> str:
    """Give the extension of an image type that older Pythons do not know, such as WebP."""
    return f".{image[1]}" if (image := re.fullmatch(r"image/([a-z]{1,8})", media_type)) else ""


def _decoded(address: str, where: str) -> tuple[str, bytes]:
    header, comma, data = address.partition(",")
    if not (comma and header.lower().startswith("data:")):
        raise InvalidInput(f"{where} must be inline, as a `data:` URL. Nothing is fetched.")
    media_type, *options = map(str.strip, header[5:].lower().split(";"))
    try:
        content = unquote_to_bytes(data)
        if "base64" in options:
            # Clients also wrap the lines, use the URL-safe alphabet, and drop the padding.
            letters = b"".join(content.split()).rstrip(b"=").translate(bytes.maketrans(b"-_", b"+/"))
            content = base64.b64decode(letters, validate=True, padded=False)
    except ValueError:
        raise InvalidInput(f"{where} is not valid base64.") from None
    if not content:
        raise InvalidInput(f"{where} is an empty file.")
    return media_type, content
