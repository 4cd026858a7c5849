"""Serves the web console under /console. SecurityMiddleware decides who may see its pages."""

from importlib.resources import files

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from agypool.http.app_context import AppContext, Context
from agypool.http.console import actions, pages, review
from agypool.http.console.rendering import ConsoleRoute
from agypool.http.security import CONSOLE, SIGN_IN, cookie_name
from agypool.model.errors import NotFound

_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_STATIC = {file.name: file for file in (files(__name__) / "static").iterdir()}
_SIGNED_IN_FOR = 30 * 86400

_router = APIRouter(route_class=ConsoleRoute)


def mount(app: FastAPI, context: AppContext) -> None:
    for router in (pages.router, actions.router, review.router):
        app.include_router(router, prefix=CONSOLE, include_in_schema=False)
    app.include_router(_router, include_in_schema=False)


@_router.get("/")
@_router.get(f"{CONSOLE}/")
async def home() -> Response:
    return RedirectResponse(CONSOLE, 303)


@_router.get(SIGN_IN)
async def sign_in(context: Context, request: Request) -> Response:
    """Turn the key, which SecurityMiddleware has checked, into a cookie, and take it out of the address bar."""
    response = await home()
    # Under Strict, a link clicked in a terminal that is itself a web page would arrive without the cookie.
    secure = request.url.scheme == "https"
    name, key = cookie_name(context.tokens), context.tokens.console
    response.set_cookie(name, key, _SIGNED_IN_FOR, secure=secure, httponly=True, samesite="lax")
    return response


@_router.get(f"{CONSOLE}/{{path:path}}")
def static(path: str) -> Response:
    """Serve a static file, and answer 404 for every other address that is no page."""
    if path not in _STATIC:
        raise NotFound("The console has no such page.")
    return Response(_STATIC[path].read_bytes(), media_type=_MEDIA_TYPES.get(path.rpartition(".")[2]))
