"""Reports errors as RFC 9457 problem documents, or in OpenAI's shape on the routes that its clients call."""

from collections.abc import Mapping
from http import HTTPStatus

from pydantic import BaseModel
from starlette.responses import JSONResponse

from agypool.model.base import replace_surrogates
from agypool.model.errors import AgypoolError, Conflict, Forbidden, InvalidInput, NotFound, PoolUnavailable

_OPENAI_PATHS = ("/v1/chat/", "/v1/models")
_BY_CODE = {
    "UNAUTHORIZED": 401,
    # By code as well as by class, since a batch reports its row's error as InvalidInput.
    "FORBIDDEN": 403,
    "BODY_TOO_LARGE": 413,
    "TOO_MANY_WAITING": 429,
    # The server's set-up is at fault, not the request.
    "AUTH_NOT_CHOSEN": 503,
    "INVALID_SETTING": 503,
    "GIT_NOT_FOUND": 503,
}
_BY_CLASS = ((NotFound, 404), (Conflict, 409), (Forbidden, 403), (InvalidInput, 422), (PoolUnavailable, 503))
_OPENAI_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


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


def openai_error(status: int, code: str, detail: str) -> dict[str, dict[str, str | None]]:
    kind = _OPENAI_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": detail, "type": kind, "param": None, "code": code}}
