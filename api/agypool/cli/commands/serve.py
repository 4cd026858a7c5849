"""Defines `serve`, `mcp` and `token`, which open the pool to other programs."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agypool.cli.options import COMMON, Common
from agypool.cli.output import say
from agypool.client.admin import Admin
from agypool.model.errors import InvalidInput
from agypool.model.spec import Grant, fields_marked
from agypool.remote.grants import Grants
from agypool.system.server_secrets import load_tokens
lazy from agypool.http import server
lazy from agypool.mcp.server import run_stdio

_ALLOW_HELP = (
    "Grant callers more than reading; repeatable: edit, yolo, one rule such as 'command(pytest)', allow (any rule), "
    f"{', '.join(fields_marked(Grant.BY_NAME))}, conversation (one made outside the pool)."
)
Allow = Annotated[list[str] | None, Parameter(help=_ALLOW_HELP)]
Root = Annotated[list[Path] | None, Parameter(help="Let callers name files and repositories below this; repeatable.")]
Metrics = Annotated[bool, Parameter(help="The token that reads /metrics and nothing else.")]


def serve(
    *,
    port: Annotated[int | None, Parameter(help="Default 8484, or a free one if that is taken.")] = None,
    bind: Annotated[str | None, Parameter(alias="--host", help="The address to listen on; default 127.0.0.1.")] = None,
    allowed_host: Annotated[list[str] | None, Parameter(help="A host name of this server; repeatable.")] = None,
    allow: Allow = None,
    root: Root = None,
    max_waiting: Annotated[int | None, Parameter(help="The most replies that are held open; default 2000.")] = None,
    common: Common = COMMON,
) -> None:
    if max_waiting is not None and max_waiting < 1:
        raise InvalidInput("--max-waiting must be 1 or more.")
    grants = Grants.of(allow or (), root or ())
    session = common.session(runs_agy=True, port=port, bind=bind, allowed_hosts=allowed_host)

    def listening(address: str) -> None:
        token = "AGYPOOL_TOKEN" if session.settings.token else session.settings.state / "token"
        say(f"Listening on {address}; the token is in {token}.\nConsole: {Admin(session).console_link(address)}")

    server.serve(session.settings, grants, listening, max_waiting)


def mcp(*, allow: Allow = None, root: Root = None, common: Common = COMMON) -> None:
    run_stdio(common.session().settings, Grants.of(allow or (), root or [Path.cwd()]))


def token(*, metrics: Metrics = False, common: Common = COMMON) -> None:
    tokens = load_tokens(common.session().settings)
    chosen = tokens.metrics if metrics else tokens.full
    common.show({"token": chosen}, chosen)
