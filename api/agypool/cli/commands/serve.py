"""`serve` and `mcp`: the doors for other programs."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from agypool.cli.options import COMMON, Common
from agypool.cli.output import say
from agypool.model.errors import InvalidInput

Allow = Annotated[
    list[str] | None,
    Parameter(
        help="Grant callers more than reading; repeatable: edit, yolo, one rule such as 'command(pytest)', allow (any "
        "rule), mode, agent, project, trust_workspace, slash_commands, host, conversation (one made outside the pool)."
    ),
]
Root = Annotated[list[Path] | None, Parameter(help="Let callers name files and repositories below this; repeatable.")]


def serve(
    *,
    port: int | None = None,
    bind: Annotated[str | None, Parameter(alias="--host")] = None,
    allowed_host: list[str] | None = None,
    allow: Allow = None,
    root: Root = None,
    max_waiting: int | None = None,
    common: Common = COMMON,
) -> None:
    """Serve the HTTP API, the chat endpoint, MCP, metrics and the console.

    Parameters
    ----------
    port
        Default 8484, or a free one if that is taken.
    bind
        The address to listen on; default 127.0.0.1.
    allowed_host
        A name by which clients reach this server; repeatable.
    max_waiting
        The most clients that may hold a reply open; default 2000.
    """
    from agypool.http import server
    from agypool.http.state import MAX_WAITING
    from agypool.remote.grants import Grants

    if max_waiting is not None and max_waiting < 1:
        raise InvalidInput("--max-waiting must be 1 or more.")
    grants = Grants.of(allow or (), root or ())
    pool = common.pool(runs_agy=True, port=port, bind=bind, allowed_hosts=allowed_host)

    def listening(address: str) -> None:
        token = "AGYPOOL_TOKEN" if pool.settings.token else pool.settings.state / "token"
        say(f"Listening on {address}; the token is in {token}.\nConsole: {pool.console_link(address)}")

    server.serve(pool.settings, grants, listening, max_waiting or MAX_WAITING)


def mcp(*, allow: Allow = None, root: Root = None, common: Common = COMMON) -> None:
    """Serve MCP on stdio, for a coding agent. Its default root is this folder."""
    from agypool.client.async_pool import AsyncPool
    from agypool.mcp.server import run_stdio
    from agypool.remote.grants import Grants

    run_stdio(AsyncPool(common.pool().settings), Grants.of(allow or (), root or [Path.cwd()]))


def token(*, metrics: bool = False, common: Common = COMMON) -> None:
    """Print the bearer token of `serve`.

    Parameters
    ----------
    metrics
        The token that reads /metrics and nothing else.
    """
    from agypool.system.tokens import load_tokens

    tokens = load_tokens(common.pool().settings)
    chosen = tokens.metrics if metrics else tokens.full
    common.show({"token": chosen}, chosen)
