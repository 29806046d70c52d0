"""Opens the port and runs the app."""

import errno
import os
import secrets
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import quote

import uvicorn

from square.errors import SquareError
from square.web.app import make_app
from square.web.guard import is_loopback
from square.web.service import Service


@dataclass(frozen=True)
class Access:
    """Who may call the server."""

    host: str
    # The names that it answers to, apart from addresses and localhost.
    names: tuple[str, ...]
    token: str | None
    generated: bool

    @classmethod
    def of(cls, host: str, names: Sequence[str] = ()) -> "Access":
        """A token is needed wherever another machine could call, directly or through a proxy."""
        token = os.environ.get("SQUARE_TOKEN", "").strip() or None
        generated = not token and bool(names or not is_loopback(host))
        token = secrets.token_urlsafe(24) if generated else token
        return cls(host, (host, socket.gethostname(), *names), token, generated)

    def address(self, port: int) -> str:
        """The address to print. It holds the token only if that was generated."""
        host = socket.gethostname() if self.host in ("", "0.0.0.0", "::") else self.host
        address = f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        return f"{address}?token={quote(self.token or '')}" if self.generated else address


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SquareError(f"port {port} is in use; choose another with --port") from None
        reason = (error.strerror or str(error)).partition(" (while")[0]
        raise SquareError(f"cannot listen on {host}:{port}: {reason}; check --host and --port") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_server(service: Service, access: Access) -> uvicorn.Server:
    """Its `run([listener])` serves until it is interrupted."""
    app = make_app(service, access.token, access.names)
    # No access log: addresses hold queries, and the first one the token.
    options = uvicorn.Config(
        app, log_config=None, log_level="critical", access_log=False, ws="none", timeout_graceful_shutdown=2
    )
    return uvicorn.Server(options)
