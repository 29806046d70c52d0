"""Checks each request's host, origin, token and size, and adds security headers to each reply."""

import hashlib
import hmac
import os
import re
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import unquote_to_bytes

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from square.errors import first_line
from square.system.progress import log, printable
from square.web.schemas import MAX_BATCH_JSON, MAX_JSON, MAX_UPLOAD

HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-cache",
}
UPLOAD_PATHS = ("/api/upload", "/api/search/upload")
# Room for a form's other fields beside a file of the largest size.
_FORM_OVERHEAD = 100_000


def problem(status: int, message: object) -> Response:
    extra = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "2"}}
    return JSONResponse({"error": printable(message)}, status, extra.get(status))


def is_loopback(host: str) -> bool:
    return host.lower() == "localhost" or (_is_address(host) and ip_address(host).is_loopback)


def _is_address(host: str) -> bool:
    try:
        ip_address(host)
    except ValueError:
        return False
    return True


class Guard:
    """Without a token it answers to loopback names only. With one, also to any address and to `hosts`."""

    def __init__(self, app: ASGIApp, token: str | None, hosts: Collection[str]) -> None:
        self.app = app
        self.digest = _digest(os.fsencode(token)) if token else None
        self.hosts = {host.lower() for host in hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        request, started, received = Request(scope), False, 0
        if scope["path"] in UPLOAD_PATHS:
            limit, too_large = (
                MAX_UPLOAD + _FORM_OVERHEAD,
                f"an upload may have at most {MAX_UPLOAD // 10**6} MB",
            )
        else:
            limit = MAX_BATCH_JSON if scope["path"] == "/api/search/batch" else MAX_JSON
            too_large = f"this request may have at most {limit // 1000:,} kB"

        async def receive_limited() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise HTTPException(413, too_large)
            return message

        async def send_with_headers(message: Message) -> None:
            nonlocal started
            if message["type"] == "http.response.start":
                started, headers = True, MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        try:
            early_reply = self._check_host(request) or self._check_token(request)
            if not early_reply and int(request.headers.get("content-length", 0)) > limit:
                early_reply = problem(413, too_large)
            await (early_reply or self.app)(scope, receive_limited, send_with_headers)
        except Exception as error:
            log.warning(f"{scope['path']} failed: {type(error).__name__}: {first_line(error)}", exc_info=True)
            if not started:
                failure = problem(500, "the server failed; its terminal says why")
                await failure(scope, receive, send_with_headers)

    def _check_host(self, request: Request) -> Response | None:
        """Refuses another site's page, which can reach a local port by DNS rebinding or with a form."""
        authority = request.headers.get("host", "").lower()
        match = re.fullmatch(r"(?:\[([\w:.]+)\]|([\w.-]+))(?::\d{1,5})?", authority)
        host = (match[1] or match[2]) if match else ""
        allowed_with_token = _is_address(host) or host in self.hosts
        if not (is_loopback(host) or (self.digest and allowed_with_token)):
            return problem(400, f"unknown host {authority[:100]}; --allow-host adds a name")
        origin = request.headers.get("origin")
        if request.method not in ("GET", "HEAD") and origin and origin.partition("://")[2] != authority:
            return problem(403, "another site's page may not call this server")
        return None

    def _check_token(self, request: Request) -> Response | None:
        """None if the request has the token. Otherwise a refusal, or a redirect that sets the cookie."""
        if not self.digest:
            return None
        # Cookies ignore ports, so each token has a cookie of its own.
        cookie = f"square-{_digest(self.digest.encode())[:8]}"
        if request.scope["path"] == "/" and (linked := request.query_params.get("token")):
            # A pasted token may hold a + or a %, which in an address mean other things.
            pasted = re.findall(rb"(?:^|&)token=([^&]*)", request.scope["query_string"])
            spellings = [linked.encode(), *pasted[:1], *map(unquote_to_bytes, pasted[:1])]
            if not any(hmac.compare_digest(_digest(token), self.digest) for token in spellings):
                return _unauthorised(request, "wrong token; open the address that `square serve` printed")
            # The token leaves the address bar, so that a shared query does not carry it.
            rest = request.url.remove_query_params("token").query
            response = RedirectResponse(f"/?{rest}" if rest else "/", 303)
            response.set_cookie(cookie, self.digest, httponly=True, secure=request.url.scheme == "https")
            return response
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        given = request.cookies.get(cookie, "")
        if scheme.lower() == "bearer":
            given = _digest(bearer.encode("latin-1"))
        if hmac.compare_digest(given.encode(), self.digest.encode()):
            return None
        return _unauthorised(
            request, "needs the token: open /?token=TOKEN, or send `Authorization: Bearer TOKEN`"
        )


def _unauthorised(request: Request, message: str) -> Response:
    if "text/html" not in request.headers.get("accept", ""):
        return problem(401, message)
    return PlainTextResponse(f"square: {message}.", 401, {"www-authenticate": "Bearer"})


def _digest(token: bytes) -> str:
    return hashlib.sha256(token).hexdigest()
