"""Options that commands share. JobSpec and Settings validate them, so that every door gives the same errors."""

import json
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

from agypool.cli.output import print_json, print_text, say
from agypool.model.errors import InvalidInput

if TYPE_CHECKING:
    from agypool.client.pool import Pool

Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group=Group("Pool options", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Common:
    json: bool = False
    """Print JSON."""
    simulate: bool = False
    """Use a separate local pool whose agy is the simulator."""
    home: str | None = None
    """The state folder (AGYPOOL_HOME)."""
    redis_url: str | None = None
    """Use this Redis, not the local pool (AGYPOOL_REDIS_URL)."""
    files_url: str | None = None
    """The file store: a folder or s3:// (AGYPOOL_FILES_URL)."""
    engine: str | None = None
    """What runs the jobs: cli (the agy executable) or sdk (Google's SDK) (AGYPOOL_ENGINE)."""
    agy: str | None = None
    """The agy executable (AGYPOOL_AGY)."""
    auth: str | None = None
    """How agy signs in: api-key, cloud or login (AGYPOOL_AUTH)."""

    def pool(self, runs_agy: bool = False, **more: Any) -> "Pool":
        """A command that `runs_agy` here asks for the sign-in route once, on a terminal."""
        from agypool.client.pool import Pool
        from agypool.settings.loading import load_settings

        names = ("home", "redis_url", "files_url", "engine", "agy", "auth")
        settings = load_settings(simulate=self.simulate or None, **{it: getattr(self, it) for it in names}, **more)
        if settings.simulate:
            say("Simulated: agy-sim stands in for agy, and no model is called.")
        here = runs_agy and (not settings.redis_url or "slots" in more)
        if here and not settings.auth and sys.stdin.isatty() and sys.stderr.isatty():
            from agypool.cli.sign_in import ask_sign_in

            settings = ask_sign_in(settings)
        return Pool(settings)

    def show(self, value: Any, text: str) -> None:
        print_json(value) if self.json else print_text(text)


@Parameter(name="*", group=Group("Job options", sort_key=1))
@dataclass(frozen=True, kw_only=True)
class SharedOptions:
    """What the jobs of a batch can have in common."""

    tier: str | None = None
    """Such as flash-3.8-med (the default) or neon-4-hi; see `agypool models`."""
    model: str | None = None
    """An exact model, in place of a tier."""
    effort: str | None = None
    """For --model: low, medium, high, xhigh or max."""
    timeout: Text = None
    """Per attempt, such as 90s or 1h30m. A timed-out job resumes with twice as long."""
    max_attempts: int | None = None
    """Default 3. Waiting for quota or capacity spends none."""
    deadline: str | None = None
    """Fail if not done by then, waiting included: a duration or an ISO time."""
    priority: str | None = None
    """high, default or low."""
    schema: Path | None = None
    """A JSON Schema file that the answer must match."""
    file: list[Path] | None = None
    """Attach a file; repeatable."""
    dir: Path | None = None
    """Work in this folder, not in a scratch one."""
    access: str | None = None
    """read (the default), edit or yolo."""
    yolo: bool = False
    """The same as --access yolo: approve everything."""
    allow: list[str] | None = None
    """One more agy permission, such as 'command(pytest)'; repeatable."""
    trust_workspace: bool = False
    """Let the folder's own agy hooks and MCP servers run."""
    conversation: str | None = None
    """Take one more turn in this agy conversation."""
    follow: Text = None
    """Take the next turn after the job with this id or key."""
    host: str | None = None
    """Run on this host."""
    sandbox: bool = False
    """agy's --sandbox."""
    mode: str | None = None
    """agy's --mode: accept-edits, auto or plan."""
    project: str | None = None
    """agy's --project."""
    agent: str | None = None
    """agy's --agent."""
    slash_commands: bool = False
    """Let agy expand a leading / in the prompt."""
    metadata: str | None = None
    """JSON that comes back with the result."""

    def given(self) -> dict[str, Any]:
        """As JobSpec's fields."""
        given = {it.name: value for it in fields(self) if (value := getattr(self, it.name)) is not it.default}
        if given.pop("yolo", False) and given.setdefault("access", "yolo") != "yolo":
            raise InvalidInput(f"--yolo and --access {self.access} conflict. Give one.")
        if self.file:
            given["files"] = given.pop("file")
        if self.schema:
            from agypool.submit.schema_file import read_schema

            given["schema"] = read_schema(self.schema)
        if self.metadata is not None:
            try:
                given["metadata"] = json.loads(self.metadata)
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"""--metadata is not JSON ({error}). Write it like '{{"n": 1}}'.""") from None
        return given


@dataclass(frozen=True, kw_only=True)
class JobOptions(SharedOptions):
    key: Text = None
    """Your id for the job; sending it again gives the same job."""


COMMON, SHARED_OPTIONS, JOB_OPTIONS = Common(), SharedOptions(), JobOptions()
