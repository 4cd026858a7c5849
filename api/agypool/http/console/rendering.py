"""Holds what every reply of the console shares: the templates, the headers, and errors as pages."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import cache
from typing import Annotated, Any
from urllib.parse import parse_qs

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined

from agypool.http.app_context import AppContext
from agypool.http.console import charts, formats
from agypool.http.problems import status_of
from agypool.model.base import replace_surrogates
from agypool.model.errors import AgypoolError, InvalidInput
from agypool.model.fleet import Fleet
from agypool.model.holds import Hold, with_fleet_holds
from agypool.model.row import row_label
from agypool.model.wording import GROUP_NAMES, for_simulated_pool, shorten
from agypool.reports.overview import CAUSES, is_simulated
from agypool.version import VERSION

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    # Under no-referrer a form post would carry `Origin: null`, which SecurityMiddleware refuses.
    "Referrer-Policy": "same-origin",
    # A page on another port of this host gets the cookie sent, and must not show a document with it.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class ConsoleRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                response = await answer(request)
            except RequestValidationError as error:
                first = error.errors()[0]
                response = _error_page(request, InvalidInput(f"{first['loc'][-1]}: {first['msg']}."))
            except AgypoolError as error:
                response = _error_page(request, error)
            response.headers.update(_HEADERS)
            return response

        return handle


async def _form(request: Request) -> dict[str, list[str]]:
    return parse_qs((await request.body()).decode(errors="replace"), keep_blank_values=True)


Posted = Annotated[dict[str, list[str]], Depends(_form)]
"""The fields of a posted form, each with its values in order."""


def one(form: Mapping[str, Sequence[str]], name: str) -> str:
    return next(iter(form.get(name, ())), "")


def page(
    context: AppContext,
    template: str,
    fleet: Fleet | None,
    status: int = 200,
    holds: Sequence[Hold] = (),
    **values: Any,
) -> Response:
    """Render a page, with a notice for each of the `holds` of what it shows, and for those of the whole fleet."""
    settings = context.settings
    values |= {"simulated": is_simulated(settings, fleet), "holds": with_fleet_holds(fleet, holds) if fleet else []}
    html = _templates(settings.simulate).get_template(f"{template}.html").render(fleet=fleet, **values)
    return Response(replace_surrogates(html), status, media_type="text/html")


def _error_page(request: Request, error: AgypoolError) -> Response:
    status = status_of(error)
    title = {404: "Not found", 503: "The pool cannot be reached"}.get(status, "That did not work")
    context = request.app.state.context
    return page(context, "message", None, status, title=title, message=error.message, live=status >= 500)


@cache
def _templates(simulate: bool) -> Environment:
    loader = PackageLoader("agypool.http.console")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    filters = (formats.number, formats.compact, formats.plural, formats.span, formats.relative, formats.text)
    others = (formats.percent, formats.columns, formats.blocks, shorten, row_label)
    templates.filters.update({each.__name__: each for each in (*filters, *others)})
    templates.filters["worded"] = for_simulated_pool if simulate else str
    templates.globals.update(CAUSES=CAUSES, GROUP_NAMES=GROUP_NAMES, WINDOW_NAMES=charts.WINDOW_NAMES, VERSION=VERSION)
    return templates
