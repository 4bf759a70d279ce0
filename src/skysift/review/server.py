"""A server that only this machine's user can reach: on loopback, under a token, and to its own page alone."""

import secrets
import socket
import threading
from contextlib import suppress

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from skysift.errors import SkysiftError

LOOPBACK = "127.0.0.1"
_NAMES = (LOOPBACK, "localhost")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


def listen(port: int | None) -> socket.socket:
    """Without a `port`, on any that is free."""
    if port is not None and not 0 <= port < 2**16:
        raise SkysiftError(f"a port is a number up to 65535, not {port}")
    try:
        return socket.create_server((LOOPBACK, port or 0))
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise SkysiftError(
            f"cannot listen on port {port}: {reason}; choose another, or leave out --port"
        ) from error


class Server:
    """Serves `app` from a thread, until it is closed."""

    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        token, port = secrets.token_urlsafe(24), listener.getsockname()[1]
        self.url = f"http://{LOOPBACK}:{port}/{token}/"
        config = uvicorn.Config(
            _Guard(app, token, port),
            http="h11",
            ws="none",
            loop="asyncio",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        # Accepted connections inherit it. Without it, each answer's body waits for its header's receipt.
        with suppress(OSError):
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(
            target=self._server.run, args=[[listener]], name="skysift-server", daemon=True
        )
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join()


class _Guard:
    """The token is in the path and not in a cookie, which a browser would send to every other local port.

    The Host check stops a site whose name has been pointed at loopback, and the Origin check any other page.
    """

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._root = app, f"/{token}"
        self._hosts = {f"{name}:{port}" for name in _NAMES} | (set(_NAMES) if port == 80 else set())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [
                    *message["headers"],
                    *((k.encode(), v.encode()) for k, v in _HEADERS.items()),
                ]
            await send(message)

        app = self._app
        if not self._admits(scope):
            app = PlainTextResponse(
                "Open the address that skysift review printed. Each run has a new one.", 403
            )
        await app({**scope, "root_path": self._root}, receive, send_guarded)

    def _admits(self, scope: Scope) -> bool:
        headers = Headers(scope=scope)
        host, start = headers.get("host"), scope["path"][: len(self._root) + 1]
        own = f"http://{host}"
        origin = headers.get("origin", own if scope["method"] == "GET" else None)
        has_token = secrets.compare_digest(start.encode(errors="replace"), f"{self._root}/".encode())
        return has_token and host in self._hosts and origin == own
