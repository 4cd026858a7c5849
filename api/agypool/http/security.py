"""Checks Host, Origin, the token and the size of the body before every route, so that none can forget to."""

import hmac
import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agypool.http.problems import problem, problem_page, status_of
from agypool.model.errors import AgypoolError, Forbidden
from agypool.model.spec import MAX_FILE_BYTES
from agypool.model.wording import for_simulated_pool
from agypool.system.server_secrets import Tokens

_HOW_TO_SIGN_IN = (
    "To sign in, open the console link that `agypool up` prints. If this server was started with "
    "`agypool serve`, the link is in its output, after `Console:`."
)
CONSOLE = "/console"
SIGN_IN = f"{CONSOLE}/sign-in"
_OPEN = ("/healthz", "/readyz")
BODY_LIMITS = {"/v1/files": MAX_FILE_BYTES, "/v1/batches": 64 << 20, "/v1/chat/": 64 << 20, "/mcp": 16 << 20}
BODY_LIMITS[f"{CONSOLE}/batches/"] = 64 << 20  # A decision posts the row's whole answer.
_BODY_LIMIT = 4 << 20


def cookie_name(tokens: Tokens) -> str:
    """Name the cookie after the pool's key. Cookies ignore ports, so two pools on one machine need two names."""
    return f"agypool-{hmac.new(tokens.console.encode(), b'cookie', 'sha256').hexdigest()[:8]}"


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, tokens: Tokens, hosts: Collection[str], any_address: bool, simulate: bool) -> None:
        """Accept these hosts and, with `any_address`, any IP address, since only a name can be rebound."""
        self._app = app
        self._tokens = tokens
        self._cookie = cookie_name(tokens)
        self._hosts = {"localhost", "127.0.0.1", "::1", *(host.lower() for host in hosts)}
        self._any_address = any_address
        self._how_to_sign_in = for_simulated_pool(_HOW_TO_SIGN_IN) if simulate else _HOW_TO_SIGN_IN

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request, path = HTTPConnection(scope), scope["path"]
        limit = next((size for start, size in BODY_LIMITS.items() if path.startswith(start)), _BODY_LIMIT)
        too_large = f"The body is over {limit:,} bytes. Send less at a time, or upload large parts to /v1/files."
        try:
            self._check_site(request)
            self._check_token(request, path)
            if int(request.headers.get("content-length", 0)) > limit:
                raise AgypoolError(too_large, "BODY_TOO_LARGE")
        except AgypoolError as error:
            status = status_of(error)
            if _is_console(path) and (status == 401 or "text/html" in request.headers.get("accept", "")):
                return await problem_page(status, error.message)(scope, receive, send)
            return await problem(path, status, error.code, error.message)(scope, receive, send)
        received = 0

        async def counting() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large)
            return message

        return await self._app(scope, counting, send)

    def _check_site(self, request: HTTPConnection) -> None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not self._is_ours(host):
            message = f"The host {host[:100]!r} is not this server's. Start it with --allowed-host."
            raise Forbidden(message, "FOREIGN_HOST")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise Forbidden("Requests from another site's pages are refused.", "FOREIGN_ORIGIN")

    def _is_ours(self, host: str) -> bool:
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return "@" not in host and (name in self._hosts or (self._any_address and bool(ipaddress.ip_address(name))))
        except ValueError:
            return False

    def _check_token(self, request: HTTPConnection, path: str) -> None:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        reads = request.scope.get("method") in ("GET", "HEAD")
        # The console's actions know no grants, so the callers' token does not open them.
        bearer = bearer.strip() if scheme.lower() == "bearer" and (reads or not path.startswith(CONSOLE)) else ""
        may_scrape = path == "/metrics" and _same(bearer, self._tokens.metrics)
        if path in _OPEN or may_scrape or _same(bearer, self._tokens.full):
            return
        if not _is_console(path):
            raise AgypoolError("Send the server's token, as `Authorization: Bearer TOKEN`.", "UNAUTHORIZED")
        key = request.query_params.get("key") if path == SIGN_IN else request.cookies.get(self._cookie)
        if not _same(key or "", self._tokens.console):
            cause = "That link is incomplete, or is another pool's." if path == SIGN_IN else "You are signed out."
            raise AgypoolError(f"{cause} {self._how_to_sign_in}", "UNAUTHORIZED")
        # A browser sends the cookie by itself, so an action must also show that our own page sent it.
        if not reads and "origin" not in request.headers:
            raise Forbidden("An action must come from the console's own pages.", "FOREIGN_ORIGIN")


def _is_console(path: str) -> bool:
    return path == "/" or f"{path}/".startswith(f"{CONSOLE}/")


def _same(given: str, secret: str) -> bool:
    return bool(given) and hmac.compare_digest(given.encode(), secret.encode())
