"""The routes of the HTTP API."""

import asyncio
import json
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeVar

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response, StreamingResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import override

from shieldcast.drive.journal import NEWEST
from shieldcast.errors import DriveError, InputError, ShieldcastError
from shieldcast.files import release
from shieldcast.live.adviser import Review
from shieldcast.live.intake import MOST_SAMPLES
from shieldcast.live.monitor import Monitor
from shieldcast.live.state import Recent, State
from shieldcast.sensing.record import Verdict
from shieldcast.server import handlers, screens
from shieldcast.server.events import Broadcast, Metrics, as_json
from shieldcast.server.guard import Guard, Tokens
from shieldcast.tasks import WorkerPool

Result = TypeVar("Result")
Name = Annotated[str, Field(max_length=100)]
Number = Annotated[int, Field(ge=-NEWEST, le=NEWEST)]

ABOUT = """Channels are in the glossary's names and units. A sentence in an answer is an object,
with its English under `en` and its Chinese under `zh`. A refusal has its reason under `detail`."""

SAMPLES = {
    "type": "array",
    "maxItems": MOST_SAMPLES,
    "items": {
        "type": "object",
        "properties": {"time": {"type": "string", "format": "date-time"}},
        "additionalProperties": {"type": ["number", "null"]},
    },
}


class RequestBody(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Acknowledgement(RequestBody):
    key: Name
    by: Name = ""


class Decision(RequestBody):
    subject: Literal["steering", "grouting"]
    choice: Literal["followed", "changed", "declined"]
    review: Number | None = None
    """This is the `number` of the advice that is answered. The default is the latest."""
    note: Annotated[str, Field(max_length=2000)] = ""
    by: Name = ""


class Ruling(RequestBody):
    id: Name
    unit: Name | None = None
    """Accepted readings are in this unit. The default is the one that their size suggests."""
    by: Name = ""


class Pressures(RequestBody):
    plan: Annotated[
        list[Annotated[list[float], Field(max_length=99)]], Field(min_length=1, max_length=50)
    ]
    """The plan gives each jack group's pressure in bar, for each hold."""


class Grouting(RequestBody):
    settings: Annotated[dict[Name, float], Field(max_length=200)]


class Application(FastAPI):
    @override
    def openapi(self) -> dict[str, Any]:
        """Describe each result by its summary. The rest of its docstring is for Python's users."""
        document = super().openapi()
        for schema in document["components"]["schemas"].values():
            if "description" in schema:
                schema["description"] = schema["description"].partition("\n\nAttributes\n")[0]
        return document


def build(
    monitor: Monitor, broadcast: Broadcast, worker: WorkerPool, tokens: Tokens | None
) -> FastAPI:
    """Return the application. The names and docstrings of its routes are in /openapi.json."""
    # The pages that FastAPI offers for browsing an API load their code from the internet.
    app = Application(
        title="shieldcast",
        version=release(),
        description=ABOUT,
        docs_url=None,
        redoc_url=None,
    )
    app.add_middleware(Guard, tokens=tokens)

    async def in_worker(handler: Callable[..., Result], *arguments: Any) -> Result:
        return await asyncio.wrap_future(worker.submit(handler, monitor.folder, *arguments))

    @app.exception_handler(ShieldcastError)
    def refuse(_: Request, error: ShieldcastError) -> Response:
        return _json({"detail": str(error)}, 503 if isinstance(error, DriveError) else 422)

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return _json({"detail": f"{'.'.join(map(str, first['loc']))[:200]}: {first['msg']}."}, 422)

    @app.get("/health", tags=["watching"])
    def health() -> Response:
        """200 while samples can be stored and are being dealt with, or else 503."""
        sound = monitor.is_sound
        return _json({"status": "ok" if sound else "failing"}, 200 if sound else 503)

    registry = CollectorRegistry()
    registry.register(Metrics(broadcast))

    @app.get("/metrics", tags=["watching"])
    def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/api/state", tags=["watching"], response_model=State)
    async def state() -> Response:
        """The newest readings, the forecast, alarms and sensor health."""
        return Response(broadcast.state, media_type="application/json")

    @app.get("/api/advice", tags=["watching"], response_model=Review | None)
    async def advice() -> Response:
        """Steering and uplift advice. Do not follow the former while the state has `withheld`."""
        return Response(broadcast.advice, media_type="application/json")

    @app.get("/api/events", tags=["watching"])
    async def events() -> Response:
        """Server-sent events: `state` at each sample and second, and `advice` as it changes."""
        return StreamingResponse(
            broadcast.events(),
            media_type="text/event-stream",
            headers={"Cache-Control": "no-store"},
        )

    @app.get("/api/recent", tags=["watching"], response_model=Recent)
    def recent() -> Response:
        """The latest steps' readings."""
        return _json(monitor.recent())

    @app.get("/api/journal", tags=["watching"])
    def journal(
        kind: screens.EventKind | None = None,
        ring: Number | None = None,
        before: Number = NEWEST,
        most: Annotated[int, Query(ge=1, le=1000)] = 100,
    ) -> Response:
        """Events, the latest first. For more, give the last one's id as `before`."""
        return _json(monitor.journal.events(kind, ring, before, most))

    @app.post(
        "/api/samples", tags=["changing"], openapi_extra=_request_body("application/json", SAMPLES)
    )
    async def samples(request: Request) -> Response:
        """Store samples, all or none. It answers once they are on disk."""
        content = await request.body()

        def store() -> int:
            try:
                given = json.loads(content)
            except (ValueError, RecursionError) as error:
                raise HTTPException(400, f"The body is not JSON: {error}.") from None
            if not isinstance(given, list):
                raise InputError("Send a JSON list of objects, each keyed by channel name.")
            if len(given) > MOST_SAMPLES:
                raise HTTPException(413, f"Send at most {MOST_SAMPLES:,} samples at a time.")
            monitor.intake.deliver(given)
            return len(given)

        return _json({"stored": await run_in_threadpool(store)})

    @app.post(
        "/api/surveys",
        tags=["changing"],
        openapi_extra=_request_body("application/octet-stream", {}),
    )
    async def surveys(
        request: Request,
        name: Name = "the upload",
        kind: Literal["survey", "ring-points"] = "survey",
    ) -> Response:
        """Import a surveyor's file, sent as the body."""
        return _json(await in_worker(handlers.add_survey, name, await request.body(), kind))

    @app.get("/api/doubts", tags=["watching"])
    async def doubts() -> Response:
        """The readings that are set aside."""
        return _json(await in_worker(handlers.doubts))

    ruling_lock = asyncio.Lock()

    @app.post("/api/doubts/{verdict}", tags=["changing"])
    async def rule(verdict: Verdict, body: Ruling) -> Response:
        """Accept or withdraw the readings of one doubt. Asked twice, it is done once."""
        async with ruling_lock:
            ruled = await in_worker(handlers.rule_on, body.id, verdict, body.unit)
        await run_in_threadpool(monitor.note_ruling, ruled, body.by)
        return _json(ruled)

    @app.post("/api/alarms/acknowledge", tags=["changing"], status_code=204)
    def acknowledge(body: Acknowledgement) -> None:
        """Mark an alarm as seen. It stays until its cause has gone."""
        monitor.acknowledge(body.key, body.by)

    @app.post("/api/decisions", tags=["changing"], status_code=204)
    def decide(body: Decision) -> None:
        """Journal what the crew did about the advice."""
        monitor.decide(body.model_dump())

    @app.post("/api/models/refit", tags=["changing"], status_code=202)
    def refit() -> None:
        """Fit a model afresh, and try it beside the one in use."""
        monitor.refit()

    @app.post("/api/models/roll-back", tags=["changing"], status_code=202)
    def roll_back() -> None:
        """Go back to the model that was in use before."""
        monitor.roll_back()

    @app.post("/api/what-if/steering", tags=["asking"])
    async def try_pressures(body: Pressures) -> Response:
        """The path under pressures of your own."""
        return _json(await in_worker(handlers.try_pressures, body.plan))

    @app.post("/api/what-if/uplift", tags=["asking"])
    async def try_grouting(body: Grouting) -> Response:
        """The uplift under grout settings of your own."""
        return _json(await in_worker(handlers.try_grouting, body.settings))

    app.include_router(screens.routes(monitor, in_worker, tokens))
    return app


def _json(result: object, status: int = 200) -> Response:
    return Response(as_json(result), status, media_type="application/json")


def _request_body(media: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {media: {"schema": schema}}}}
