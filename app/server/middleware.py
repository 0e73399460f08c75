"""Access control, and the size and time limits on request bodies."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Receive, Scope, Send

from .errors import ApiError

MAX_BODY_BYTES = 4_000_000
BODY_TIMEOUT_SECONDS = 30


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@dataclass
class AuthMiddleware:
    """Middleware that validates the origin, the host and the API key before the request body is read."""

    app: ASGIApp
    api_key: str | None
    origins: Sequence[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error = self.find_access_error(Request(scope)) if scope["type"] == "http" else None
        await (error.build_response() if error else self.app)(scope, receive, send)

    def find_access_error(self, request: Request) -> ApiError | None:
        host = request.headers.get("host", "")
        origin = request.headers.get("origin")
        if origin not in (None, f"http://{host}", *self.origins) and "*" not in self.origins:
            return ApiError(403, "this origin is not allowed; start the server with --allow_origin")
        if self.api_key is None:
            # Prevent DNS rebinding: a site that resolves its name to 127.0.0.1 would pass the same-origin check.
            is_local = is_loopback(parse_hostname(host))
            return None if is_local else ApiError(403, "without an API key, the Host header must be localhost")
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        has_valid_key = scheme.lower() == "bearer" and secrets.compare_digest(key.encode(), self.api_key.encode())
        if not has_valid_key and request.scope["path"] != "/health":
            return ApiError(401, "send the server's API key as `Authorization: Bearer KEY`", "invalid_api_key")
        return None


def parse_hostname(host_header: str) -> str:
    try:
        return urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return ""


async def read_body(request: Request, max_bytes: int = MAX_BODY_BYTES) -> bytes:
    """Read the body of `request`, which must have at most `max_bytes` and arrive within `BODY_TIMEOUT_SECONDS`.

    FastAPI's `max_body_size` does not replace this: it responds in plain text, not in OpenAI's error format, and has
    no timeout.
    """
    size_error = ApiError(413, f"the request body exceeds {max_bytes:,} bytes")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise size_error
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > max_bytes:
                    raise size_error
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, f"the request body was not received within {BODY_TIMEOUT_SECONDS} seconds") from None
    return bytes(body)
