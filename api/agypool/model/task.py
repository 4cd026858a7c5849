"""Defines Task, which a worker is given: a JobSpec with its tier resolved and its files stored. It never changes."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field, ValidationError

from agypool.model.base import Model, Stored, digest
from agypool.model.job import StoredFile
from agypool.model.pack import Pack, PackMember
from agypool.model.spec import Access, Mode

DEFAULT_AGENT = "default"
"""This value of `agent` asks for the engine's own agent."""


class Checkout(Model):
    """The job works in its own clone of a repository on its host."""

    path: str
    commit: str | None
    apply: StoredFile | None = None
    """This patch is applied to the clone first."""
    for_review: bool = False
    """The clone must not have the repository's agy configuration."""


class Task(Stored):
    prompt: str
    access: Access = "read"
    allow: list[str] = Field(default_factory=list)
    sandbox: bool = False
    mode: Mode | None = None
    project: str | None = None
    agent: str | None = None
    slash_commands: bool = False
    answer_schema: dict[str, Any] | None = None
    files: list[StoredFile] = Field(default_factory=list)
    asks_for_quotes: bool = False
    must_read: bool = False
    """An answer counts only if the model got all of the files."""
    dir: str | None = None
    checkout: Checkout | None = None
    pack_member: PackMember | None = Field(default=None, alias="seat")
    pack: Pack | None = None
    path: str | None = None
    """The caller's PATH, for work in the caller's folder."""
    trust_workspace: bool = False
    host: str | None = None
    conversation: str | None = None
    follow: str | None = None
    conversation_key: str | None = Field(default=None, alias="origin")
    """The name of the conversation's lock and workspace: the job that began it, or a hash if the pool did not."""

    @property
    def may_write(self) -> bool:
        return self.access != "read" or any(not rule.startswith("read_") for rule in self.allow)

    @property
    def only_answers(self) -> bool:
        """Tell whether the job has nothing to work on but its prompt and its files, and may change nothing."""
        return not (self.dir or self.checkout or self.may_write)

    @property
    def continues(self) -> bool:
        """Tell whether the conversation is the caller's, so that the pool may not start again without it."""
        return bool(self.conversation or self.follow)


def parse_task(fields: Any) -> tuple[Task | None, str | None]:
    """Give the stored task, or else name the part of it that this release does not know. Junk gives neither.

    An unknown field may be a restriction, so a task that has one must not run.
    """
    try:
        return Task.model_validate(fields, extra="forbid"), None
    except ValidationError as error:
        is_task = isinstance(fields, dict) and isinstance(fields.get("prompt"), str)
        return None, ".".join(map(str, error.errors()[0]["loc"])) if is_task else None


def with_attachments(prompt: str, paths: Iterable[str]) -> str:
    """Name the files after the prompt. That is how they are attached, since agy has no flag for it."""
    listed = "".join(f"\n{path}" for path in paths)
    return f"{prompt}\n\nFiles to open:{listed}" if listed else prompt


def document_tag(text: str) -> str:
    return f"document-{digest(text, 16)}"


def with_document(prompt: str, text: str) -> str:
    """Append the text to the prompt as data. A text cannot hold its own hash, so it cannot close the fence."""
    return f"{prompt}\n\n<{document_tag(text)}>\n{text.strip()}\n</{document_tag(text)}>"
