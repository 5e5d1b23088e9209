"""The routes of the pages."""

import math
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import parse_qs

import plotly.graph_objects as go
from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BeforeValidator, Field, NaiveDatetime

from shieldcast import wording as say
from shieldcast.analysis.answers import Analysis
from shieldcast.attitude.explanation import explain
from shieldcast.channels import PLANES, channel, label
from shieldcast.drive.journal import NEWEST
from shieldcast.drive.store import Drive
from shieldcast.errors import DriveError, InputError, NotEnoughDataError, ShieldcastError
from shieldcast.live.models import ModelVersion
from shieldcast.live.monitor import Monitor
from shieldcast.phrases import Phrase
from shieldcast.sensing.drives import judged
from shieldcast.sensing.record import foremost
from shieldcast.server import frame, ribbon, sheets
from shieldcast.server.frame import Frame
from shieldcast.server.guard import COOKIE, Tokens
from shieldcast.steering.advice import SteeringAdvice
from shieldcast.uplift.explanation import UpliftExplanation
from shieldcast.uplift.grouting import GroutPlan
from shieldcast.views import steering_figures, steering_text
from shieldcast.views.attitude_figures import importance, responses
from shieldcast.views.page import VIEWS

MOST_SHOWN = 100

LONGEST_FORM = 4096
REMEMBERED_SECONDS = 400 * 86_400
"""The longest that browsers allow. A cabin's monitor has no keyboard to log in with each day."""

LARGEST = 10_000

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


def page(folder: Path, frame: Frame) -> str:
    every = judged(Drive.open(folder)).judged.doubts
    shown = foremost(every, MOST_SHOWN)
    return frame.render("doubts", doubts=shown, more=len(every) - len(shown))


def add_login(pages: APIRouter, monitor: Monitor, tokens: Tokens | None) -> None:
    def form(request: Request, *, refused: bool) -> Response:
        if not tokens:
            return RedirectResponse("/", 303)
        nameless = replace(Frame.of(request, monitor), name="shieldcast")
        return HTMLResponse(nameless.render("login", refused=refused), 403 if refused else 200)

    @pages.get("/login")
    def ask_for_token(request: Request) -> Response:
        return form(request, refused=False)

    @pages.post("/login")
    async def log_in(request: Request) -> Response:
        fields = parse_qs((await request.body())[:LONGEST_FORM].decode(errors="replace"))
        token = fields.get("token", [""])[0].strip()
        if not (tokens and tokens.right(token)):
            return await run_in_threadpool(form, request, refused=True)
        response, secure = RedirectResponse("/", 303), request.url.scheme == "https"
        response.set_cookie(
            COOKIE, token, REMEMBERED_SECONDS, secure=secure, httponly=True, samesite="strict"
        )
        return response


def attitude(folder: Path, frame: Frame, version: ModelVersion, ring: int | None) -> str:
    drive = Drive.open(folder)
    settings = drive.settings.overridden("forecast", model=version.model)
    found = explain(
        replace(
            Analysis(drive, (None, ring), overridden=settings).held_out,
            models=version.folder(folder) or drive.models,
        )
    )
    figures = importance(found.importance.frame(), found.simulated)
    if curves := {each.channel: each.response for each in found.jack_lags}:
        figures.append(responses(curves, Phrase("Response"), found.simulated))
    return frame.render("why-attitude", found=found, figures=figures, ring=ring)


def uplift(folder: Path, frame: Frame, ring: int | None) -> str:
    found = UpliftExplanation.of(Analysis(Drive.open(folder)).walk, (None, None), ring)
    return frame.render("why-uplift", found=found, ring=ring, **VIEWS)


def steering(folder: Path, frame: Frame, typed: Mapping[str, str]) -> str:
    analysis = Analysis(Drive.open(folder))
    situation = analysis.situation
    now = dict(zip(situation.jacks, situation.controls().pressures.tolist(), strict=True))
    given, found = _numbers(typed, now), None
    if typed:
        plan = [list((now | given).values())]
        found = analysis.steering(plan)
    return frame.render(
        "what-if-steering",
        fields=_fields(now, typed),
        found=found,
        figures=[_path(found, plane) for plane in PLANES] if found and found.groups else [],
        steering_tables=steering_text,
    )


def grouting(folder: Path, frame: Frame, typed: Mapping[str, str]) -> str:
    analysis = Analysis(Drive.open(folder))
    walk = analysis.walk
    now = GroutPlan(walk.fused, walk.last, walk.settings.grout).present
    found = analysis.grouting(given) if (given := _numbers(typed, now)) else None
    return frame.render("what-if-grouting", fields=_fields(now, typed), found=found, **VIEWS)


def _numbers(typed: Mapping[str, str], known: Iterable[str]) -> dict[str, float]:
    """Return the fields that were filled in."""
    if unknown := typed.keys() - set(known):
        raise InputError(Phrase("This drive has no setting “{name}”.", name=min(unknown)[:60]))
    numbers = {}
    for name, text in typed.items():
        if text.strip():
            try:
                numbers[name] = float(text)
            except ValueError:
                numbers[name] = math.nan
            if not 0 <= numbers[name] <= LARGEST:
                raise InputError(
                    Phrase(
                        "{name}: give a number from 0 to {most}.", name=label(name), most=LARGEST
                    )
                )
    return numbers


def _fields(now: Mapping[str, float], typed: Mapping[str, str]) -> list[tuple[str, ...]]:
    """Return each field's name, label, present value and typed text."""
    return [
        (name, say.heading(name, channel(name).unit), say.figure(value), typed.get(name, ""))
        for name, value in now.items()
    ]


def _path(found: SteeringAdvice, plane: str) -> go.Figure:
    """The report calls this path advised, which these pressures are not."""
    drawn = steering_figures.path(found, plane)
    drawn.spec["data"][-1]["name"] = drawn.data[-1].name = Phrase("if set")
    return drawn


def add_pages(app: FastAPI, monitor: Monitor, ask: Ask, tokens: Tokens | None) -> None:
    pages = APIRouter(include_in_schema=False)
    pages.get("/static/{edition}/{name}")(frame.asset)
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
        return shown(request, "operator", levels=sheets.LEVELS, choices=sheets.CHOICES)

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
        return await made(request, attitude, monitor.models.line[-1], ring)

    @pages.get("/why/uplift")
    async def why_uplift(request: Request, ring: Ring = None) -> Response:
        return await made(request, uplift, ring)

    @pages.get("/what-if/steering")
    async def try_pressures(request: Request) -> Response:
        return await made(request, steering, dict(request.query_params))

    @pages.get("/what-if/grouting")
    async def try_grouting(request: Request) -> Response:
        return await made(request, grouting, dict(request.query_params))

    @pages.get("/doubts")
    async def doubted(request: Request) -> Response:
        return await made(request, page)

    @pages.get("/survey")
    def survey(request: Request) -> Response:
        return shown(request, "survey")

    def lines(request: Request, events: list[dict[str, Any]]) -> list[sheets.Line]:
        language = Frame.of(request, monitor).language
        return [sheets.Line.of(event, language) for event in events]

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
            kinds=sheets.KINDS,
            kind=kind,
            ring=ring,
        )

    app.include_router(pages)
