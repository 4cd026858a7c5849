"""An attached file's kind and size, which decide how a model can take it in."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agypool.documents.media import IMAGES, image_ending, pdf_start, read_head
from agypool.system.text import NotText, decode

PDF, TEXT = "application/pdf", "text/plain"
MAX_WHOLE_TEXT_BYTES = 1_000_000
"""Attached text up to this size reaches the model whole. Past about this, agy replaces what it read with a summary."""


@dataclass(frozen=True)
class Attachment:
    path: Path
    size: int
    media_type: str | None
    """It is None for a file that is neither a PDF, an image nor text."""
    start: int = 0
    """The number of stray bytes before a PDF's header. The engines refuse a PDF that has any."""

    def trim(self) -> None:
        """Take the stray bytes off the file, which is the workspace's own copy."""
        if self.start:
            self.path.write_bytes(self.path.read_bytes()[self.start :])

    def text(self) -> str | None:
        """Decode a text file. One in an unknown encoding gives None."""
        with suppress(NotText):
            return decode(self.path.read_bytes()).text
        return None


def text_size(files: list[Attachment]) -> int:
    return sum(file.size for file in files if file.media_type == TEXT)


def inspect_if_readable(path: Path) -> Attachment:
    """Inspect a file that the job may have removed or made unreadable. Such a file counts as empty."""
    with suppress(OSError):
        if path.is_file():
            return inspect(path)
    return Attachment(path, 0, None)


def inspect(path: Path) -> Attachment:
    """Tell a file's kind by its content."""
    head, size = read_head(path), path.stat().st_size
    if ending := image_ending(head):
        return Attachment(path, size, IMAGES[ending][0])
    if (start := pdf_start(head, path.suffix.lower())) is not None:
        return Attachment(path, size, PDF, start)
    is_text = b"\0" not in head or head.startswith((b"\xff\xfe", b"\xfe\xff"))
    return Attachment(path, size, TEXT if is_text else None)
