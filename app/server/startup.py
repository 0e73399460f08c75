"""Bind a port, and run the API on it until SIGINT or SIGTERM."""

import errno
import logging
import socket
from collections.abc import Sequence

import uvicorn
from fastapi import FastAPI

from ...errors import InputError

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 256
SHUTDOWN_TIMEOUT_SECONDS = 90  # For an in-flight request to be received and answered after a signal.


def bind_socket(host: str, ports: Sequence[int]) -> socket.socket:
    """Listen on the first free port of `ports`. Call it before loading the models, so that an error is immediate."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports:
        try:
            listener = socket.create_server((host, port), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(f"cannot listen on {host}, port {port} ({error}); check --host and --port") from None
        else:
            # Nagle's algorithm would delay a response's body until its header is acknowledged.
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return listener
    raise InputError(f"port {ports[0]} is in use; choose another --port")


def create_server(app: FastAPI) -> uvicorn.Server:
    """Create a server without an access log. On SIGINT or SIGTERM it finishes only the in-flight requests."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        ws="none",
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


def run_server(app: FastAPI, listener: socket.socket, path: str) -> None:
    """Log the URL of `path`, and serve `app` on `listener` until a signal arrives."""
    host, port = listener.getsockname()[:2]
    logger.info("listening on http://%s:%d%s", f"[{host}]" if ":" in host else host, port, path)
    create_server(app).run([listener])
