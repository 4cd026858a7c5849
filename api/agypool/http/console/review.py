"""Serves the review screen. A decision answers with the queue's next row, with the script and without it."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any
from urllib.parse import urlencode

from fastapi import APIRouter, Path, Query, Response
from fastapi.responses import RedirectResponse

import agypool.reports.decisions  # noqa: F401 (or the first decision would wait for this)
from agypool.http.app_context import AppContext, Context
from agypool.http.console.marks import Marks
from agypool.http.console.rendering import ConsoleRoute, Posted, one, page
from agypool.http.console.row_form import Form, entries
from agypool.http.problems import status_of
from agypool.http.security import CONSOLE
from agypool.model.batch import MAX_JOBS
from agypool.model.decision import Decision
from agypool.model.engine import Requirement
from agypool.model.errors import Conflict, InvalidInput, NotFound
from agypool.model.fleet import Fleet
from agypool.model.row import MAX_RECORDS, Result
from agypool.reports.review_queries import Queue, RowView

router = APIRouter(route_class=ConsoleRoute)
RowNumber = Annotated[int, Path(ge=1, le=MAX_JOBS * MAX_RECORDS)]
_Number = Annotated[int, Query(ge=0, le=MAX_JOBS * MAX_RECORDS)]
_STRONG_TIER = "pro-3.1-hi"


@dataclass(frozen=True)
class _Refusal:
    """Why a form was not saved, with what was typed in it."""

    error: Conflict | InvalidInput
    form: Form = field(default_factory=dict)
    problems: Mapping[str, str] = field(default_factory=dict)
    """By field, why its text is no value of its type."""


@dataclass(frozen=True)
class _Screen:
    """Renders the pages of one queue of one batch, and leads from one to the next."""

    context: AppContext
    batch_id: str
    queue: Queue

    def address(self, path: str, **query: Any) -> str:
        given = {name: value for name, value in query.items() if value}
        return f"{CONSOLE}/batches/{self.batch_id}/{path}?{urlencode({'queue': self.queue} | given)}"

    def go_to(self, number: int | None, **query: Any) -> Response:
        return RedirectResponse(self.address(f"rows/{number}" if number else "reviewed", **query), 303)

    def go_on(self, after: int, drawn: int = 0, **query: Any) -> Response:
        return self.go_to(self.context.reviews.following(self.batch_id, self.queue, after, drawn), **query)

    def decide(self, decision: Decision) -> Result:
        # The next row must not wait for a large `-o` file, which the local pool writes a moment later.
        return self.context.operator_pool.batch(self.batch_id).decide([decision], write_outputs=False)[0]

    def row(
        self, number: int, sheet: int = 0, is_brief: bool = False, refusal: _Refusal | None = None, **values: Any
    ) -> Response:
        reviews = self.context.reviews
        view = reviews.row(self.batch_id, number, with_source=not is_brief)
        found = [] if is_brief or view.result.status == "pending" else entries(view, refusal.form if refusal else None)
        marks, version = Marks(view, found), view.result.version
        # Only a person who is told of a conflict may save over it.
        if refusal and refusal.form and not isinstance(refusal.error, Conflict):
            version = one(refusal.form, "version")
        # A spot check draws its next row now, so that the script can fetch that row's picture.
        drawn = reviews.following(self.batch_id, "spot", number) if self.queue == "spot" and not is_brief else None
        values |= {"entries": found, "marks": marks, "sheet": marks.page(sheet), "version": version, "drawn": drawn}
        return self.page("row", view, refusal, **values)

    def page(
        self,
        template: str,
        view: RowView | None,
        refusal: _Refusal | None,
        decided: int = 0,
        as_of: str = "",
        **values: Any,
    ) -> Response:
        """Render a page. It offers to undo the row that was just `decided`, if that is still `as_of` this version."""
        context, last = self.context, None
        tally = context.reviews.tally(self.batch_id, self.queue)
        with suppress(NotFound):
            last = context.reviews.result(self.batch_id, decided) if decided else None
        values |= {"last": last if last and last.version == as_of else None, "queue": self.queue, "to": self.address}
        values["score"] = context.operator_pool.batch(self.batch_id).score() if self.queue == "spot" else None
        values["tiers"] = self._tiers(view, tally.fleet) if view else []
        status = status_of(refusal.error) if refusal else 200
        return page(context, template, tally.fleet, status, tally=tally, view=view, refusal=refusal, **values)

    def _tiers(self, view: RowView, fleet: Fleet) -> list[str]:
        """Name the tiers that the workers have and that have not read the row, the likeliest choice first."""
        used, escalate = {job.model for job in view.jobs if not job.error}, view.header.layout.escalate
        tiers = self.context.settings.all_tiers.items()
        names = [name for name, it in tiers if it.model not in used and not fleet.refusal(Requirement(it.model, None))]
        return sorted(names, key=lambda name: (name != (escalate and escalate.tier), name != _STRONG_TIER))


def _by_field(message: str, names: Iterable[str]) -> dict[str, str]:
    """Put the schema's complaint, which names a value by its JSON path, beside that value's field."""
    found = {name: re.search(rf": \$\.({re.escape(name)}[.:\[].*)", message, re.DOTALL) for name in names}
    return {name: match[1] for name, match in found.items() if match}


def _screen(context: AppContext, batch_id: str, queue: Queue) -> _Screen:
    return _Screen(context, context.operator_pool.batch(batch_id).id, queue)


@router.get("/batches/{batch_id}/review")
def step(
    context: Context,
    batch_id: str,
    queue: Queue = "review",
    after: _Number = 0,
    before: _Number = 0,
    drawn: _Number = 0,
) -> Response:
    """Lead to the queue's first row, or to the one `after` or `before` another."""
    screen = _screen(context, batch_id, queue)
    if before:
        return screen.go_to(context.reviews.preceding(screen.batch_id, queue, before) or before)
    return screen.go_on(after, drawn)


@router.get("/batches/{batch_id}/reviewed")
def end(context: Context, batch_id: str, queue: Queue = "review", decided: _Number = 0, as_of: str = "") -> Response:
    return _screen(context, batch_id, queue).page("reviewed", None, None, decided, as_of)


@router.get("/batches/{batch_id}/rows/{number}")
def row(
    context: Context,
    batch_id: str,
    number: RowNumber,
    queue: Queue = "all",
    sheet: Annotated[int, Query(alias="page", ge=0)] = 0,
    brief: bool = False,
    decided: _Number = 0,
    as_of: str = "",
) -> Response:
    """Show a row. The live refresh asks for it in `brief`, without its source and its fields."""
    return _screen(context, batch_id, queue).row(number, sheet, brief, decided=decided, as_of=as_of)


@router.post("/batches/{batch_id}/rows/{number}")
def decide(
    context: Context, batch_id: str, number: RowNumber, form: Posted, queue: Queue = "all", drawn: _Number = 0
) -> Response:
    """Accept the row, or correct the fields that were changed."""
    screen, version = _screen(context, batch_id, queue), one(form, "version")
    values, problems = dict[str, Any](), dict[str, str]()
    for entry in entries(context.reviews.row(screen.batch_id, number, with_source=False), form):
        try:
            values |= {} if entry.typed_lines is None else {entry.name: entry.typed_value()}
        except InvalidInput as error:
            problems[entry.name] = error.message
    if problems:
        return screen.row(number, refusal=_Refusal(InvalidInput(" ".join(problems.values())), form, problems))
    decision = Decision(row=number, values=values, version=version, spot_check=queue == "spot")
    try:
        result = screen.decide(decision)
    except (Conflict, InvalidInput) as error:
        return screen.row(number, refusal=_Refusal(error, form, _by_field(error.message, values)))
    if result.version == version:  # It had been decided just so, and an undo would take back that decision.
        return screen.go_on(number, drawn)
    return screen.go_on(number, drawn, decided=number, as_of=result.version)


@router.post("/batches/{batch_id}/rows/{number}/undo")
def undo(context: Context, batch_id: str, number: RowNumber, form: Posted, queue: Queue = "all") -> Response:
    screen = _screen(context, batch_id, queue)
    try:
        screen.decide(Decision(row=number, action="undo", version=one(form, "version")))
    except Conflict as error:
        return screen.row(number, refusal=_Refusal(error))
    return screen.go_to(number)


@router.post("/batches/{batch_id}/rows/{number}/read")
def read_again(
    context: Context, batch_id: str, number: RowNumber, form: Posted, queue: Queue = "all", drawn: _Number = 0
) -> Response:
    screen, tier = _screen(context, batch_id, queue), one(form, "tier")
    if not context.operator_pool.batch(screen.batch_id).retry(review=True, rows=[number], tier=tier):
        raise Conflict(f"Nothing was queued: {tier} has read this row or is doing so, or its job may not run twice.")
    return screen.go_on(number, drawn)
