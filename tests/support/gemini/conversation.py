"""What a request holds. The server's model sees nothing else: it opens no file, and keeps no history of its own."""

import base64
import json
import re
import threading

from agypool_sim.files import UnreadableFile, pdf_text
from support.gemini import errors

_IMAGES = ("image/png", "image/jpeg", "image/webp", "image/heic", "image/heif", "image/gif")
_MAX_PDF_BYTES = 50_000_000
_PDFIUM = threading.Lock()


class Conversation:
    def __init__(self, body, answers):
        """`answers` are the whole answers that the server has given. Any other model message leaves a request open."""
        declared = [tool for group in body.get("tools", ()) for tool in group.get("functionDeclarations", ())]
        self.tools = {tool["name"]: tool.get("parametersJsonSchema") for tool in declared}
        self.instructions = "".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", ()))
        self.prompts, self.documents, self.results = [], [], []
        self.request = None
        self.document_characters = self.document_tokens = 0
        self.turn_begins, self.attached, self.given = False, 0, []
        for part in (part for content in body["contents"] for part in content["parts"]):
            self._add(part, answers)

    def _add(self, part, answers):
        if prompt := re.match(r"(?s)<USER_REQUEST>\n(.*)\n</USER_REQUEST>", part.get("text", "")):
            self.prompts.append(prompt[1])
            self.request, self.results, self.turn_begins = self.request or prompt[1], [], True
            self.attached = 0
        elif result := part.get("functionResponse"):
            self.results.append(json.dumps(result["response"], ensure_ascii=False).replace("\\n", "\n"))
            self.turn_begins = False
            for inner in result.get("parts", ()):
                self._add(inner, answers)
        elif inline := part.get("inlineData"):
            text = _read(inline["mimeType"], base64.b64decode(inline["data"]))
            self.documents.append(text)
            if self.turn_begins:
                self.attached += 1
                self.given.append(text)
            self.document_characters += len(inline["data"])
            self.document_tokens += max(len(text) // 4, 258)
        elif identify(part) in answers:
            self.request = None


def identify(part):
    return json.dumps(part.get("functionCall", {}).get("args", part.get("text")), sort_keys=True)


def _read(media_type, data):
    if media_type.startswith("text/"):
        return data.decode(errors="replace")
    if media_type in _IMAGES:
        return ""
    if media_type != "application/pdf":
        raise errors.invalid(f"Unsupported MIME type: {media_type}")
    if len(data) > _MAX_PDF_BYTES or not data.startswith(b"%PDF-"):
        raise errors.invalid()
    try:
        with _PDFIUM:
            return pdf_text(data, "the document")
    except UnreadableFile:
        raise errors.invalid("The document has no pages.") from None
