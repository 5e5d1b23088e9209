"""The routes of the screens, of the login, and of the scripts and style sheets that they load."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import replace
from datetime import datetime
from functools import cache
from importlib.resources import files
from typing import Annotated, Any, Literal, cast, get_args
from urllib.parse import parse_qs

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BeforeValidator, Field, NaiveDatetime

from shieldcast.drive.journal import NEWEST
from shieldcast.errors import DriveError, NotEnoughDataError, ShieldcastError
from shieldcast.live.monitor import Monitor
from shieldcast.phrases import Language
from shieldcast.server import handlers
from shieldcast.server.guard import COOKIE, Tokens
from shieldcast.views import screens
from shieldcast.views.page import plotly_js
from shieldcast.views.screens import MOST_EVENTS, Screen

LANGUAGE_COOKIE = "shieldcast-language"
LONGEST_FORM = 4096
LOGIN_SECONDS = 400 * 86_400
"""Browsers allow no longer. A cabin's monitor has no keyboard to log in with each day."""

NO_STORE = {"Cache-Control": "no-store"}

# Windows takes these from its registry, where .js is often plain text, which no browser will run.
MEDIA_TYPES = {"js": "text/javascript", "css": "text/css"}

InWorker = Callable[..., Awaitable[Any]]
"""This runs `handler(folder, *arguments)` in a worker process."""

EventKind = Literal["alarm", "advice", "decision", "model", "data", "target"]

# A form sends its empty fields too.
Blank = BeforeValidator(lambda given: None if given == "" else given)
Ring = Annotated[Annotated[int, Field(ge=-(10**9), le=10**9)] | None, Blank]
Start = Annotated[
    Annotated[NaiveDatetime, Field(ge=datetime(1900, 1, 1), le=datetime(2200, 1, 1))] | None, Blank
]


def routes(monitor: Monitor, in_worker: InWorker, tokens: Tokens | None) -> APIRouter:
    router = APIRouter(include_in_schema=False)
    router.get("/static/{edition}/{name}")(_static_file)
    router.include_router(_login_routes(monitor, tokens))

    async def from_drive(request: Request, handler: Callable[..., str], *given: object) -> Response:
        """Return the page that a handler makes from the drive, or one that says why it cannot."""
        screen = await run_in_threadpool(_screen, request, monitor)
        try:
            return _html(await in_worker(handler, screen, *given))
        except ShieldcastError as error:
            status = 503 if isinstance(error, DriveError) else 422
            if isinstance(error, NotEnoughDataError):
                status = 404 if any(request.query_params.values()) else 200
            refusal = await run_in_threadpool(screen.render, "refusal", reason=error.args[0])
            return _html(refusal, status)

    @router.get("/")
    def operator(request: Request) -> Response:
        return _html(screens.operator(_screen(request, monitor)))

    @router.get("/drive")
    async def whole_drive(request: Request) -> Response:
        return await from_drive(request, handlers.drive_page)

    @router.get("/ring")
    async def ring_sheet(request: Request, ring: Ring = None) -> Response:
        return await from_drive(request, handlers.ring_page, ring)

    @router.get("/shift")
    async def shift_sheet(
        request: Request, start: Start = None, hours: Annotated[int, Field(ge=1, le=24)] = 12
    ) -> Response:
        return await from_drive(request, handlers.shift_page, start, hours)

    @router.get("/why/attitude")
    async def why_attitude(request: Request, ring: Ring = None) -> Response:
        return await from_drive(request, handlers.why_attitude_page, monitor.models.line[-1], ring)

    @router.get("/why/uplift")
    async def why_uplift(request: Request, ring: Ring = None) -> Response:
        return await from_drive(request, handlers.why_uplift_page, ring)

    @router.get("/what-if/steering")
    async def try_pressures(request: Request) -> Response:
        return await from_drive(request, handlers.try_pressures_page, dict(request.query_params))

    @router.get("/what-if/grouting")
    async def try_grouting(request: Request) -> Response:
        return await from_drive(request, handlers.try_grouting_page, dict(request.query_params))

    @router.get("/doubts")
    async def doubts(request: Request) -> Response:
        return await from_drive(request, handlers.doubts_page)

    @router.get("/survey")
    def survey(request: Request) -> Response:
        return _html(_screen(request, monitor).render("survey"))

    @router.get("/models")
    def models(request: Request) -> Response:
        events = monitor.journal.events("model", most=MOST_EVENTS)
        return _html(screens.models(_screen(request, monitor), monitor.state, events))

    @router.get("/journal")
    def journal(
        request: Request,
        kind: Annotated[EventKind | None, Blank] = None,
        ring: Ring = None,
        before: Annotated[int, Field(ge=1, le=NEWEST)] = NEWEST,
    ) -> Response:
        events = monitor.journal.events(kind, ring, before, MOST_EVENTS + 1)
        return _html(screens.journal(_screen(request, monitor), events, kind, ring))

    return router


def _login_routes(monitor: Monitor, tokens: Tokens | None) -> APIRouter:
    router = APIRouter()

    def form(request: Request, *, refused: bool) -> Response:
        if not tokens:
            return RedirectResponse("/", 303)
        nameless = replace(_screen(request, monitor), name="shieldcast")
        return HTMLResponse(nameless.render("login", refused=refused), 403 if refused else 200)

    @router.get("/login")
    def ask_for_token(request: Request) -> Response:
        return form(request, refused=False)

    @router.post("/login")
    async def log_in(request: Request) -> Response:
        fields = parse_qs((await request.body())[:LONGEST_FORM].decode(errors="replace"))
        token = fields.get("token", [""])[0].strip()
        if not (tokens and tokens.right(token)):
            return await run_in_threadpool(form, request, refused=True)
        response, secure = RedirectResponse("/", 303), request.url.scheme == "https"
        response.set_cookie(
            COOKIE, token, LOGIN_SECONDS, secure=secure, httponly=True, samesite="strict"
        )
        return response

    return router


def _screen(request: Request, monitor: Monitor) -> Screen:
    chosen = request.cookies.get(LANGUAGE_COOKIE)
    language = cast(Language, chosen) if chosen in get_args(Language) else monitor.settings.language
    static = f"/static/{_edition()}"
    return Screen(monitor.name, monitor.simulated, language, request.url.path, static)


def _html(page: str, status: int = 200) -> Response:
    return HTMLResponse(page, status, NO_STORE)


def _static_file(edition: str, name: str) -> Response:
    if name not in _static_files():
        raise HTTPException(404, "There is no such file.")
    for_ever = {"Cache-Control": "max-age=31536000, immutable"}
    return Response(
        _static_files()[name],
        media_type=MEDIA_TYPES.get(name.rpartition(".")[2]),
        headers=for_ever if edition == _edition() else NO_STORE,
    )


@cache
def _static_files() -> dict[str, bytes]:
    own = (file for file in (files("shieldcast.server") / "static").iterdir() if file.is_file())
    return {file.name: file.read_bytes() for file in own} | {"plotly.min.js": plotly_js().encode()}


@cache
def _edition() -> str:
    """Return a digest of the static files. It is in their address, so browsers may keep them."""
    content = b"".join(content for _, content in sorted(_static_files().items()))
    return hashlib.sha256(content).hexdigest()[:12]
