"""Defines the options that every command has. Settings validates them, so that all interfaces give the same errors."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Group, Parameter

from agypool.cli.output import mark_simulated, print_json, print_text, say, worded
from agypool.cli.sign_in import ask_sign_in
from agypool.client.pool import Pool
from agypool.client.session import Session
from agypool.settings.loading import load_settings

Output = Annotated[Path | None, Parameter(name=["--output", "-o"], allow_leading_hyphen=True)]
STDOUT = Path("-")
Text = Annotated[str | None, Parameter(allow_leading_hyphen=True)]
Explode = Annotated[str | None, Parameter(help="Write a row for each item of this list field.")]
Details = Annotated[bool, Parameter(help="Add each row's job id, tokens, attempts, model and decision.")]
Cite = Annotated[bool, Parameter(help="Add the page and the quote of each extracted field.")]
Detach = Annotated[bool, Parameter(help="Print the id, and leave the work running.")]


@Parameter(name="*", group=Group("Pool options", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Common:
    json: Annotated[bool, Parameter(help="Print JSON.")] = False
    simulate: Annotated[bool, Parameter(help="Use a separate local pool whose agy is the simulator.")] = False
    home: Annotated[str | None, Parameter(help="The state folder (AGYPOOL_HOME).")] = None
    redis_url: Annotated[str | None, Parameter(help="Use this Redis, not the local pool (AGYPOOL_REDIS_URL).")] = None
    files_url: Annotated[str | None, Parameter(help="The file store: a folder or s3:// (AGYPOOL_FILES_URL).")] = None
    engine: Annotated[str | None, Parameter(help="What runs the jobs: cli or sdk (AGYPOOL_ENGINE).")] = None
    agy: Annotated[str | None, Parameter(help="The agy executable (AGYPOOL_AGY).")] = None
    auth: Annotated[str | None, Parameter(help="How agy signs in: api-key, cloud or login (AGYPOOL_AUTH).")] = None

    def session(self, runs_agy: bool = False, **more: Any) -> Session:
        """Open a session. A command that `runs_agy` here asks for the sign-in route once, on a terminal."""
        given = {name: value for name, value in vars(self).items() if name != "json" and value is not False}
        settings = load_settings(**given, **more)
        if settings.simulate:
            mark_simulated()
            say("Simulated: agy-sim stands in for agy, and no model is called.")
        here = runs_agy and (not settings.redis_url or "slots" in more)
        if here and not settings.auth and sys.stdin.isatty() and sys.stderr.isatty():
            settings = ask_sign_in(settings)
        return Session(settings)

    def pool(self, runs_agy: bool = False) -> Pool:
        return Pool(self.session(runs_agy))

    def show(self, value: Any, text: str) -> None:
        if self.json:
            print_json(value)
        else:
            print_text(worded(text))


COMMON = Common()
