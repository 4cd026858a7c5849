"""Reports errors as RFC 9457 problem documents, in OpenAI's shape to its clients, or as a page to a browser."""

import re
from collections.abc import Mapping
from html import escape
from http import HTTPStatus

from pydantic import BaseModel
from starlette.responses import HTMLResponse, JSONResponse

from agypool.model.base import replace_surrogates
from agypool.model.errors import AgypoolError, Conflict, Forbidden, InvalidInput, NotFound, PoolUnavailable

_OPENAI_PATHS = ("/v1/chat/", "/v1/models")
_BY_CODE = {
    "UNAUTHORIZED": 401,
    # By code as well as by class, since a batch reports its row's error as InvalidInput.
    "FORBIDDEN": 403,
    "CANCELLED": 409,
    "BODY_TOO_LARGE": 413,
    "TOO_MANY_WAITING": 429,
    "SHUTTING_DOWN": 503,
    # The server's set-up is at fault, not the request.
    "AUTH_NOT_CHOSEN": 503,
    "INVALID_SETTING": 503,
    "GIT_NOT_FOUND": 503,
}
_BY_CLASS = ((NotFound, 404), (Conflict, 409), (Forbidden, 403), (InvalidInput, 422), (PoolUnavailable, 503))
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>{title} · agypool</title>
<body style="font: 1rem/1.6 system-ui, sans-serif; max-width: 36rem; margin: 15vh auto; padding: 0 1rem">
<main>
<h1>{title}</h1>
<p id="message">{text}</p>
</main>
"""
"""The page holds its own style, since the console's files are behind the sign-in too."""
_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str


def status_of(error: AgypoolError) -> int:
    return _BY_CODE.get(error.code) or next((status for kind, status in _BY_CLASS if isinstance(error, kind)), 500)


def problem(path: str, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    detail = replace_surrogates(detail)  # it may name a file on this machine whose name is not UTF-8
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status, {}) | dict(headers or {})
    if path.startswith(_OPENAI_PATHS):
        return JSONResponse(openai_error(status, code, detail), 400 if status == 422 else status, headers)
    document = Problem(title=HTTPStatus(status).phrase, status=status, detail=detail, code=code)
    return JSONResponse(document.model_dump(), status, headers, "application/problem+json")


def problem_page(status: int, detail: str) -> HTMLResponse:
    """Show a refusal to a person in a browser. What the detail has in backticks is shown as code."""
    title, challenge = ("Sign in", {"WWW-Authenticate": "Bearer"}) if status == 401 else (HTTPStatus(status).phrase, {})
    text = re.sub("`([^`]+)`", r"<code>\1</code>", escape(detail))
    return HTMLResponse(_PAGE.format(title=title, text=text), status, _PAGE_HEADERS | challenge)


def openai_error(status: int, code: str, detail: str) -> dict[str, dict[str, str | None]]:
    kind = _OPENAI_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": detail, "type": kind, "param": None, "code": code}}
