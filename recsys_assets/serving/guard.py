"""Who may ask, and how much. Every refusal comes before any work on the request."""

import hmac
import ipaddress
import re
from dataclasses import dataclass

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from recsys_assets.errors import RecsysError

TOKEN_VARIABLE = "RECSYS_TOKEN"
_SHORTEST_TOKEN = 16
STATIC = "/static/"
_WITHOUT_DATA = frozenset({"/", "/docs", "/openapi.json", "/health", "/ready"})


@dataclass(frozen=True)
class Access:
    token: str | None = None
    any_host: bool = False

    @classmethod
    def on(cls, host: str, token: str | None, no_token: bool) -> "Access":
        if token and not re.fullmatch(rf"[!-~]{{{_SHORTEST_TOKEN},}}", token):
            raise RecsysError(
                f"{TOKEN_VARIABLE} needs at least {_SHORTEST_TOKEN} ASCII characters and no spaces. "
                "Make one with `openssl rand -hex 16`."
            )
        if token and no_token:
            raise RecsysError(f"{TOKEN_VARIABLE} is set, and --no-token is given. Drop one of them.")
        if not (token or no_token or _is_loopback(host)):
            raise RecsysError(
                f"On {host!r}, other machines could read users' histories. Set {TOKEN_VARIABLE} to a secret, "
                "or give --no-token if something else guards the port."
            )
        return cls(token or None, bool(token) or no_token)


@dataclass
class Load:
    most: int
    requests: int = 0

    @property
    def full(self) -> bool:
        return self.requests >= self.most


class Guard:
    def __init__(self, app: ASGIApp, access: Access, load: Load) -> None:
        self.app, self.access, self.load = app, access, load

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        if refusal := self._refusal(scope, Headers(scope=scope)):
            return await refusal(scope, receive, send)
        counts = scope["method"] == "POST"
        self.load.requests += counts
        try:
            return await self.app(scope, receive, send)
        finally:
            self.load.requests -= counts

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        token, host = self.access.token, re.sub(r":\d+$", "", headers.get("host", "")).strip("[]")
        # A web page can point its own name at loopback, and would then read this server as its own.
        if not self.access.any_host and not _is_loopback(host):
            return refuse(400, f"Address this server as localhost. For other names, start it with {TOKEN_VARIABLE}.")
        if token and scope["path"] not in _WITHOUT_DATA and not scope["path"].startswith(STATIC):
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode(), token.encode()):
                return refuse(401, "Send the header Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"})
        if scope["method"] == "POST" and self.load.full:
            return refuse(429, f"{self.load.most} requests are in progress. Try again.", {"Retry-After": "1"})
        return None


def refuse(status: int, detail: str, headers: dict[str, str] | None = None) -> JSONResponse:
    """`detail` may quote a request, and so hold half of a surrogate pair."""
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
