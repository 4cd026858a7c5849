"""Turns a JobSpec into what is stored. Everything that can be wrong with a job is found here, before it is queued."""

import logging
import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cache, cached_property, lru_cache, partial
from itertools import groupby
from pathlib import Path
from typing import Any

from agypool.documents.discover import Documents, SourceFile, find_documents, is_clutter, natural_key
from agypool.documents.media import count_pages, pdf_excess, pdf_start, read_head, whole_name
from agypool.model.base import digest, now
from agypool.model.engine import Requirement, cli_option
from agypool.model.errors import InvalidInput
from agypool.model.job import Job, StoredFile
from agypool.model.output import printable
from agypool.model.record import JobRecord, NextAttempt, QueueKey
from agypool.model.spec import MAX_FILE_BYTES, JobSpec, Priority, To, check_prompt_size, fields_marked
from agypool.model.task import Checkout, Task, with_attachments
from agypool.model.tier import Choice, quota_group, resolve_model
from agypool.settings import Settings
from agypool.store import Store, s3_objects
from agypool.store.files import hash_file
from agypool.store.transitions import LoadedJob
from agypool.submit.repository import Repository
from agypool.system.engines import host_id
from agypool.system.output_files import refuse_inputs
from agypool.system.output_record import OutputRecord
from agypool.system.scratch import scratch_folder
from agypool.system.workspace_trust import check_trusted

log = logging.getLogger("agypool")
_MOST_SKIPPED_NAMED = 5
_ALWAYS_HASHED = {"timeout", "priority", "max_attempts", "deadline", "metadata"}
JobLike = JobSpec | Mapping[str, Any] | str

_INSTRUCTION_FILE = re.compile(r"(?i)(gemini|agents?|skill)\.md")
_WORKSPACE_PATH = "." * 200
"""This stands for the folder before each attached file's name, when the prompt's size is checked."""


@dataclass
class PreparedJob:
    spec: JobSpec
    choice: Choice
    task: Task
    uploads: dict[Path, StoredFile] = field(default_factory=dict)
    left_out: Sequence[str] = ()
    source_hash: str | None = None
    """Names the file that its document was made from. An upload of it goes with the job, and no output replaces it."""

    @property
    def task_json(self) -> str:
        # The caller's PATH and host differ between two shells, or two callers, that mean the same job.
        return self.task.model_dump_json(exclude_defaults=True, exclude={"path", "host"})

    @property
    def without_schema(self) -> str:
        """Give the task as JSON, apart from the fields that it asks for."""
        return self.task.model_dump_json(exclude_defaults=True, exclude={"path", "host", "answer_schema"})

    @property
    def identity(self) -> list[Any]:
        """Give all that shapes the answer, as JSON."""
        return [self.task_json, self.choice.model, self.choice.effort]

    @cached_property
    def requirement(self) -> Requirement:
        return Requirement(self.choice.model, self.choice.effort, cli_option(self.task))

    @property
    def fingerprint(self) -> str:
        fields = set(fields_marked(To.RECORD))
        # A later field counts only when it is set, so that the keys of stored jobs still match.
        hashed = self.spec.model_dump(mode="json", include=fields, exclude_defaults=True)
        return digest([self.identity, hashed | self.spec.model_dump(mode="json", include=_ALWAYS_HASHED)])

    def repeats(self, earlier: LoadedJob) -> bool:
        """Tell whether a stored job came from the same request. The repository may have moved on since."""
        own, theirs = self.task.checkout, earlier.task and earlier.task.checkout
        if own and theirs and self.spec.ref == earlier.record.ref:
            as_then = self.task.replace(checkout=own.replace(commit=theirs.commit))
            return replace(self, task=as_then).fingerprint == earlier.record.fingerprint
        return self.fingerprint == earlier.record.fingerprint

    def record(self, job_id: str, batch: str | None = None, **more: Any) -> JobRecord:
        spec, choice, task, at = self.spec, self.choice, self.task, now()
        timeout = spec.timeout.total_seconds() if spec.timeout else choice.timeout
        locks = [task.conversation_key] if task.conversation_key else []
        if task.dir and task.may_write:
            locks.append(f"d-{digest([task.host, task.dir])}")
        job = Job(
            id=job_id,
            key=spec.key,
            batch=batch,
            tier=choice.tier,
            model=choice.model,
            timeout_seconds=timeout,
            metadata=spec.metadata,
            left_out=list(self.left_out),
            created_at=at,
        )
        stored = [file.sha256 for file in self.uploads.values()]
        queue, next_attempt = _queue_and_first_attempt(spec.priority, choice.model, batch, task.host, timeout)
        return JobRecord(
            job=job,
            queue=queue,
            next_attempt=next_attempt,
            effort=choice.effort,
            max_attempts=spec.max_attempts,
            max_tokens=spec.max_tokens,
            ref=spec.ref,
            deadline=at + spec.deadline if isinstance(spec.deadline, timedelta) else spec.deadline,
            locks=locks,
            files=stored + ([self.source_hash] if self.source_hash and self.source_hash not in stored else []),
            **more,
        )


class JobPreparer:
    """Prepares the jobs of one request. For remote callers a subclass, GrantChecker, also enforces the grants."""

    def __init__(self, settings: Settings, store: Callable[[], Store]) -> None:
        """Take a function for the store, since only a job that continues a conversation needs it."""
        self._settings = settings
        self._store = store
        self._tiers = settings.all_tiers
        self._identified: dict[Path, StoredFile] = {}
        self._pdf_excess = cache(_pdf_excess)
        self._checkouts: dict[tuple[Path, str | None], tuple[Checkout, list[str]]] = {}
        self._cleanup = ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def scratch(self) -> Path:
        """Make a folder that lasts until `close`, outside the system's temporary one, which agy opens to every run."""
        self._settings.make_home()
        return self._cleanup.enter_context(scratch_folder(self._settings.state))

    @property
    def attached(self) -> Collection[Path]:
        """Give the files that the jobs prepared so far attach."""
        return self._identified.keys()

    def documents(self, paths: Sequence[str], outputs: Collection[Path]) -> tuple[str, Iterable[SourceFile]]:
        """Give the name to show for the first path, and the documents that the paths lead to. None is in `outputs`."""
        found: dict[str, SourceFile] = {}
        skipped: list[Path] = []
        for in_s3, group in groupby(paths, lambda path: path.startswith(s3_objects.SCHEME)):
            named = list(group)
            listed = Documents(_in_s3(named), []) if in_s3 else find_documents(named, self._output_records)
            found |= {source.label: source for source in listed.found}
            skipped += listed.skipped
        for output in outputs:
            refuse_inputs(output, (source.path for source in found.values() if not source.fetch))
        if skipped:
            names = ", ".join(map(printable, skipped[:_MOST_SKIPPED_NAMED]))
            more = f" and {count:,} more" if (count := len(skipped) - _MOST_SKIPPED_NAMED) > 0 else ""
            log.warning("Skipped the pool's earlier output: %s%s. Name a file to extract it.", names, more)
        return paths[0], found.values()

    def own_file(self, path: str) -> Path:
        """Give the file that the caller means by this path."""
        return Path(os.path.expanduser(path))  # noqa: PTH111 (it does not raise)

    def table_file(self, path: str) -> Path:
        """Give the table that the caller means by this path. A remote caller's may be an upload."""
        return self.own_file(path)

    @property
    def _output_records(self) -> list[OutputRecord]:
        # What a simulated run wrote is no document for a real one, nor the other way round.
        return [OutputRecord(self._settings.replace(simulate=simulate).state) for simulate in (False, True)]

    def repository(self, folder: Path) -> Path:
        """Give the folder that the caller means by this repository."""
        return folder

    def check_stored(self, job_ids: Iterable[Sequence[str]], also_succeeded: bool) -> None:
        """Refuse to start again stored jobs that the caller could not have submitted. A local caller may start any."""

    def spec(self, job: JobLike, defaults: Mapping[str, Any] | None = None) -> JobSpec:
        """Validate a job, whose own fields replace the defaults."""
        if isinstance(job, JobSpec) and not defaults:
            return job
        own = own_fields(job)
        overridden: tuple[str, ...] = ("tier", "model", "effort") if own.get("tier") or own.get("model") else ()
        overridden += ("conversation", "follow") if own.get("conversation") or own.get("follow") else ()
        fields = {name: value for name, value in (defaults or {}).items() if name not in overridden}
        return JobSpec.parse({**fields, **own}, self._tiers)

    def defaults(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Validate a batch's defaults by themselves, so that a wrong one is not blamed on the first row."""
        # A row may give the access that a default mode needs, or the model that takes a default effort.
        spec = self.spec("-", {name: value for name, value in fields.items() if name not in ("mode", "effort")})
        return {**fields, "schema": spec.schema} if spec.schema else dict(fields)

    def tier(self, name: str) -> Choice:
        return resolve_model(name, None, None, self._tiers)

    def prepare(self, spec: JobSpec) -> PreparedJob:
        choice = resolve_model(spec.tier, spec.model, spec.effort, self._tiers)
        given = {name: getattr(spec, name) for name in fields_marked(To.TASK)}
        if isinstance(spec.deadline, datetime) and spec.deadline <= now():
            raise InvalidInput(f"The deadline {spec.deadline.isoformat()} has passed. Give a later one.")
        if spec.dir:
            given |= self._in_folder(spec, spec.dir)
        left_out: list[str] = []
        if spec.repo:
            checkout, left_out = self._checkout(spec, spec.repo)
            given |= {"checkout": checkout, "host": self.host, "path": os.environ.get("PATH")}
        if spec.follow or spec.conversation:
            earlier = self._store().jobs.earlier_turn(spec.follow, spec.conversation)
            given |= self._continuing(spec, earlier)
            if earlier and spec.follow and not (spec.tier or spec.model):
                choice = self._inherited(spec, earlier.record)
        uploads = self._attach(spec) if spec.files else {}
        task = Task(answer_schema=spec.schema, files=list(uploads.values()), **given)
        return PreparedJob(spec, choice, task, uploads, left_out)

    @cached_property
    def host(self) -> str:
        return host_id(self._settings)

    def _in_folder(self, spec: JobSpec, folder: Path) -> dict[str, Any]:
        if spec.host and spec.host != self.host:
            if not folder.is_absolute():
                raise InvalidInput(f"dir {folder} must be an absolute path, since it is on host {spec.host}.")
            return {"dir": str(folder)}
        folder = Path(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111 (it does not raise)
        if not os.path.isdir(folder):  # noqa: PTH112 (likewise)
            raise InvalidInput(f"dir {folder} is not a folder. Create it, or correct the path.")
        if spec.access != "yolo" and not spec.trust_workspace:
            check_trusted(folder)
        return {"dir": str(folder), "host": self.host, "path": os.environ.get("PATH")}

    def _checkout(self, spec: JobSpec, folder: Path) -> tuple[Checkout, list[str]]:
        if spec.host not in (None, self.host):
            raise InvalidInput(f"A repository is read when the job is submitted. Submit it on host {spec.host}.")
        if (folder, spec.ref) not in self._checkouts:
            repository = Repository(folder)
            checkout = Checkout(path=str(repository.path), commit=repository.commit(spec.ref or "HEAD"))
            self._checkouts[folder, spec.ref] = (checkout, repository.uncommitted())
        checkout, left_out = self._checkouts[folder, spec.ref]
        if spec.access != "yolo" and not spec.trust_workspace:
            Repository(folder).check_trusted(checkout.commit or "HEAD")
        return checkout, left_out

    def _continuing(self, spec: JobSpec, earlier: LoadedJob | None) -> dict[str, Any]:
        if not earlier:
            hosts = {worker.host for worker in self._store().fleet.read().workers}
            if len(hosts) > 1 and not (spec.host or spec.dir):
                raise InvalidInput(
                    f"The pool did not create conversation {spec.conversation}, so it cannot tell which host has it. "
                    f"Set host to one of {', '.join(sorted(hosts))}."
                )
            return {"conversation_key": f"c-{digest(spec.conversation)}"}
        task = earlier.task or Task(prompt="")
        inherits = (task.dir or task.checkout) and not spec.dir
        folder = {name: getattr(task, name) for name in ("dir", "checkout", "host", "path")} if inherits else {}
        # A reply to a `delegate` goes on with its work, which touches nothing but the pool's own clone.
        if inherits and task.checkout and task.access != "read" and "access" not in spec.model_fields_set:
            rights = (name for name in ("allow", "sandbox", "trust_workspace") if name not in spec.model_fields_set)
            folder |= {"access": "edit"} | {name: getattr(task, name) for name in rights}
        return {"conversation_key": earlier.conversation_key, "follow": spec.follow and earlier.id, **folder}

    def _inherited(self, spec: JobSpec, earlier: JobRecord) -> Choice:
        job = earlier.job
        own = resolve_model(None, job.model, spec.effort or earlier.effort, self._tiers)
        return own._replace(tier=job.tier, timeout=self._tiers.get(job.tier or "", own).timeout)

    def _attach(self, spec: JobSpec) -> dict[Path, StoredFile]:
        uploads: dict[Path, StoredFile] = {}
        runs_commands = spec.access == "yolo" or any(rule.startswith("command(") for rule in spec.allow)
        for path in dict.fromkeys(spec.files):
            if path not in self._identified:
                self._identified[path] = _identify(path)
            # A job that runs commands can take a large PDF apart by itself.
            if not runs_commands and (excess := self._pdf_excess(path)):
                raise InvalidInput(f"{path} {excess}. Split it, or use `agypool extract --pages`.")
            taken = {file.name.casefold() for file in uploads.values()}
            uploads[path] = self._identified[path].replace(name=_harmless_name(path.name, taken))
        paths = (_WORKSPACE_PATH + file.name for file in uploads.values())
        check_prompt_size(len(with_attachments(spec.prompt, paths).encode()))
        return uploads


def _in_s3(urls: Iterable[str]) -> list[SourceFile]:
    return [
        SourceFile(Path(url), url, partial(s3_objects.read_object, url))
        for folder, objects in map(s3_objects.list_objects, urls)
        for url in sorted(objects, key=natural_key)
        if not any(map(is_clutter, url.removeprefix(folder).split("/")))
    ]


def own_fields(job: JobLike) -> Mapping[str, Any]:
    """Give the fields that the caller set on a job."""
    if isinstance(job, JobSpec):
        return {name: getattr(job, name) for name in job.model_fields_set}
    return job if isinstance(job, Mapping) else {"prompt": job}


@lru_cache(maxsize=256)
def _queue_and_first_attempt(
    priority: Priority, model: str, batch: str | None, host: str | None, timeout: float
) -> tuple[QueueKey, NextAttempt]:
    """Make the parts of a record that the rows of a batch can share."""
    return QueueKey(priority=priority, group=quota_group(model), batch=batch, host=host), NextAttempt(timeout=timeout)


def _identify(path: Path) -> StoredFile:
    try:
        if path.is_dir():
            raise InvalidInput(f"{path} is a folder. Attach its files, or work in it with `dir` (--dir).")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise InvalidInput(f"{path} has {size:,} bytes, and agy reads at most {MAX_FILE_BYTES:,}. Split it.")
        if not path.is_file():
            raise InvalidInput(f"{path} is not a regular file. Save it to one first.")
        return hash_file(path, "file")
    except (OSError, UnicodeError) as error:
        reason = error.strerror if isinstance(error, OSError) else "its name is not valid"
        raise InvalidInput(f"The file {path} cannot be read: {reason}. Check the path.", "FILE_NOT_FOUND") from None


def _pdf_excess(path: Path) -> str | None:
    is_pdf = pdf_start(read_head(path), path.suffix.lower()) is not None
    return pdf_excess(path.stat().st_size, count_pages(path)) if is_pdf else None


def _harmless_name(name: str, taken: set[str]) -> str:
    """Give a name that passes for no instructions, configuration or part of a text, and adds no line to a prompt."""
    name = re.sub(r"[^\w.,()+=@ -]", "_", name).lstrip(". ").encode()[-150:].decode(errors="ignore") or "file"
    if _INSTRUCTION_FILE.fullmatch(name) or whole_name(name) != name:
        name += ".txt"
    copies = (f"{number}-{name}" if number > 1 else name for number in range(1, len(taken) + 2))
    return next(copy for copy in copies if copy.casefold() not in taken)
