"""Access control: who may view, and who may change things. Every request is checked here first."""

import hmac
import ipaddress
import os
from dataclasses import dataclass, field
from typing import Literal, Self
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shieldcast.errors import InputError

VIEW_TOKEN, CHANGE_TOKEN = "SHIELDCAST_VIEW_TOKEN", "SHIELDCAST_CHANGE_TOKEN"
SHORTEST_TOKEN = 16
COOKIE = "shieldcast"
MOST_BYTES = 32 * 2**20
TOO_LARGE = f"A request may hold at most {MOST_BYTES // 2**20} MB. Send it in parts."

PUBLIC_PATHS = ("/health", "/login")
READ_ONLY_POSTS = ("/api/what-if/steering", "/api/what-if/uplift")

SECURITY_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        b"frame-ancestors 'none'; base-uri 'none'; form-action 'self'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
]

Right = Literal["view", "change"]


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Tokens:
    """The two secrets of a server with a login: one may view, and the other may change too."""

    view: str = field(repr=False)
    change: str = field(repr=False)

    @classmethod
    def needed_on(cls, host: str) -> Self | None:
        """Read the tokens from the environment.

        Loopback needs none, but uses any that are set, as it must behind a proxy.
        """
        view, change = os.environ.get(VIEW_TOKEN, ""), os.environ.get(CHANGE_TOKEN, "")
        if is_loopback(host) and not (view or change):
            return None
        if min(len(view), len(change)) < SHORTEST_TOKEN or view == change:
            raise InputError(
                f"To serve on {host} with a login, set {VIEW_TOKEN} and {CHANGE_TOKEN} in the "
                f"environment to two different secrets of at least {SHORTEST_TOKEN} characters. To "
                'make one: python -c "import secrets; print(secrets.token_urlsafe())"'
            )
        return cls(view, change)

    def right(self, token: str) -> Right | None:
        if hmac.compare_digest(token.encode(), self.change.encode()):
            return "change"
        return "view" if hmac.compare_digest(token.encode(), self.view.encode()) else None


class Guard:
    """ASGI middleware that checks a request's host, origin, size and token."""

    def __init__(self, app: ASGIApp, tokens: Tokens | None) -> None:
        self.app, self.tokens = app, tokens

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MOST_BYTES:
                raise HTTPException(413, TOO_LARGE)
            return message

        async def secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", []), *SECURITY_HEADERS]
            await send(message)

        return await (self._refusal(Request(scope)) or self.app)(scope, limited, secured)

    def _refusal(self, request: Request) -> Response | None:
        headers, path = request.headers, request.scope["path"]
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name, sender = urlsplit(f"//{host}").hostname, urlsplit(origin or "").netloc
        except ValueError:
            return _refused(400, "The Host or Origin header is malformed.")
        # Without a login, another name for this computer would let a web page reach it.
        if not self.tokens and not is_loopback(name):
            return _refused(400, "This server answers only to localhost.")
        if origin is not None and sender != host:
            return _refused(403, "Requests from other sites' pages are refused.")
        if (length := headers.get("content-length", "")).isdecimal() and int(length) > MOST_BYTES:
            return _refused(413, TOO_LARGE)
        if not self.tokens or path in PUBLIC_PATHS or path.startswith("/static/"):
            return None

        bearer = headers.get("authorization", "").removeprefix("Bearer ")
        right = self.tokens.right(bearer or request.cookies.get(COOKIE, ""))
        if right is None:
            if request.method == "GET" and "text/html" in headers.get("accept", ""):
                return RedirectResponse("/login", 303)
            refusal = _refused(401, "Give a token, as in Authorization: Bearer TOKEN.")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        read_only = request.method in ("GET", "HEAD") or path in READ_ONLY_POSTS
        if right == "view" and not read_only:
            return _refused(403, "This token may only view. Log in with the one that may change.")
        return None


def _refused(status: int, reason: str) -> Response:
    return JSONResponse({"detail": reason}, status)
