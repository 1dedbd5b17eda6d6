"""An ASGI app on a socket."""

import socket

import uvicorn
from starlette.types import ASGIApp

DRAIN_SECONDS = 30
"""How long open requests may take once their round, or the server, is told to stop."""
_KEEP_ALIVE_SECONDS = 75  # longer than the usual gateway's 60, so that the gateway closes first


def listen(host: str, port: int) -> socket.socket:
    listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # asyncio does not set this on a socket that it is handed, and each reply would wait 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # a query may hold a user's text
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(config)
