"""The routes of the pages."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse
from pydantic import BeforeValidator, Field, NaiveDatetime

from shieldcast.drive.journal import NEWEST
from shieldcast.errors import DriveError, NotEnoughDataError, ShieldcastError
from shieldcast.live.monitor import Monitor
from shieldcast.views.screen import assets, diary, doubts, ribbon, sheets, what_if, why
from shieldcast.views.screen.frame import Frame
from shieldcast.views.screen.login import add_login
from shieldcast.views.web.guard import Tokens

Ask = Callable[..., Awaitable[Any]]
"""Runs `job(folder, *arguments)` in another process."""

EVENTS_ON_A_PAGE = 100
UNKEPT = {"Cache-Control": "no-store"}

# A form sends its empty fields too.
Blank = BeforeValidator(lambda given: None if given == "" else given)
Ring = Annotated[Annotated[int, Field(ge=-(10**9), le=10**9)] | None, Blank]
Kind = Annotated[Literal["alarm", "advice", "decision", "model", "data"] | None, Blank]
Start = Annotated[
    Annotated[NaiveDatetime, Field(ge=datetime(1900, 1, 1), le=datetime(2200, 1, 1))] | None, Blank
]


def add_pages(app: FastAPI, monitor: Monitor, ask: Ask, tokens: Tokens | None) -> None:
    pages = APIRouter(include_in_schema=False)
    pages.get("/static/{edition}/{name}")(assets.asset)
    add_login(pages, monitor, tokens)

    def shown(request: Request, template: str, status: int = 200, **values: object) -> Response:
        return HTMLResponse(Frame.of(request, monitor).render(template, **values), status, UNKEPT)

    async def made(request: Request, job: Callable[..., str], *arguments: object) -> Response:
        """Return the page that a job makes from the drive, or one that says why it cannot."""
        frame = await run_in_threadpool(Frame.of, request, monitor)
        try:
            return HTMLResponse(await ask(job, frame, *arguments), headers=UNKEPT)
        except ShieldcastError as error:
            status = 503 if isinstance(error, DriveError) else 422
            if isinstance(error, NotEnoughDataError):
                status = 404 if any(request.query_params.values()) else 200
            return await run_in_threadpool(shown, request, "refusal", status, reason=error.args[0])

    @pages.get("/")
    def operator(request: Request) -> Response:
        return shown(request, "operator", levels=diary.LEVELS, choices=diary.CHOICES)

    @pages.get("/drive")
    async def whole_drive(request: Request) -> Response:
        return await made(request, ribbon.page)

    @pages.get("/ring")
    async def ring_sheet(request: Request, ring: Ring = None) -> Response:
        return await made(request, sheets.ring, ring)

    @pages.get("/shift")
    async def shift_sheet(
        request: Request, start: Start = None, hours: Annotated[int, Field(ge=1, le=24)] = 12
    ) -> Response:
        return await made(request, sheets.shift, start, hours)

    @pages.get("/why/attitude")
    async def why_attitude(request: Request, ring: Ring = None) -> Response:
        return await made(request, why.attitude, monitor.models.line[-1], ring)

    @pages.get("/why/uplift")
    async def why_uplift(request: Request, ring: Ring = None) -> Response:
        return await made(request, why.uplift, ring)

    @pages.get("/what-if/steering")
    async def try_pressures(request: Request) -> Response:
        return await made(request, what_if.steering, dict(request.query_params))

    @pages.get("/what-if/grouting")
    async def try_grouting(request: Request) -> Response:
        return await made(request, what_if.grouting, dict(request.query_params))

    @pages.get("/doubts")
    async def doubted(request: Request) -> Response:
        return await made(request, doubts.page)

    @pages.get("/survey")
    def survey(request: Request) -> Response:
        return shown(request, "survey")

    def lines(request: Request, events: list[dict[str, Any]]) -> list[diary.Line]:
        language = Frame.of(request, monitor).language
        return [diary.Line.of(event, language) for event in events]

    @pages.get("/models")
    def models(request: Request) -> Response:
        events = monitor.journal.events("model", most=EVENTS_ON_A_PAGE)
        return shown(request, "models", state=monitor.state, lines=lines(request, events))

    @pages.get("/journal")
    def journal(
        request: Request,
        kind: Kind = None,
        ring: Ring = None,
        before: Annotated[int, Field(ge=1, le=NEWEST)] = NEWEST,
    ) -> Response:
        events = monitor.journal.events(kind, ring, before, EVENTS_ON_A_PAGE + 1)
        return shown(
            request,
            "journal",
            lines=lines(request, events[:EVENTS_ON_A_PAGE]),
            older=events[-2]["id"] if len(events) > EVENTS_ON_A_PAGE else None,
            kinds=diary.KINDS,
            kind=kind,
            ring=ring,
        )

    app.include_router(pages)
