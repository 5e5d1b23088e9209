"""What every page has round its content: the drive's name, the language and the menu."""

import hashlib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Self, cast, get_args

from fastapi import HTTPException, Request, Response

from shieldcast.live.monitor import Monitor
from shieldcast.phrases import Language
from shieldcast.views import page

# Windows takes these from its registry, where .js is often plain text, which no browser will run.
TYPES = {"js": "text/javascript", "css": "text/css"}

LANGUAGE_COOKIE = "shieldcast-language"


@cache
def _contents() -> dict[str, bytes]:
    own = (files("shieldcast.server") / "static").iterdir()
    plotly = files("plotly") / "package_data" / "plotly.min.js"
    return {file.name: file.read_bytes() for file in (*own, plotly) if file.is_file()}


@cache
def address() -> str:
    content = b"".join(content for _, content in sorted(_contents().items()))
    return f"/static/{hashlib.sha256(content).hexdigest()[:12]}"


def asset(edition: str, name: str) -> Response:
    if name not in _contents():
        raise HTTPException(404, "There is no such file.")
    current = address() == f"/static/{edition}"
    return Response(
        _contents()[name],
        media_type=TYPES.get(name.rpartition(".")[2]),
        headers={"Cache-Control": "max-age=31536000, immutable" if current else "no-store"},
    )


@dataclass(frozen=True)
class Frame:
    name: str
    simulated: bool
    language: Language
    path: str
    static: str

    @classmethod
    def of(cls, request: Request, monitor: Monitor) -> Self:
        chosen = request.cookies.get(LANGUAGE_COOKIE)
        known = chosen in get_args(Language)
        language = cast(Language, chosen) if known else monitor.settings.language
        return cls(monitor.name, monitor.simulated, language, request.url.path, address())

    def render(self, template: str, **values: object) -> str:
        return page.render(f"screen-{template}.html", self.language, frame=self, **values)
