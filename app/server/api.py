"""The routes of the API."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.exceptions import HTTPException

from ..chat import Character
from .completions import build_completion, stream_completion
from .errors import ApiError
from .inference import Choice
from .middleware import AuthMiddleware, read_body
from .responses import ResponseBuilder
from .schemas import ChatRequest, ResponsesRequest
from .streaming import ReplyStream
from .worker import InferenceWorker, Job

REPLY_TIMEOUT_SECONDS = 60  # From a request's arrival to its reply.
IGNORED_FIELDS_HEADER = "X-Ignored-Fields"
TRUNCATED_INPUT_HEADER = "X-Truncated-Input"
EVENT_STREAM_TYPE = "text/event-stream"


def build_api(characters: Mapping[str, Character], api_key: str | None = None, origins: Sequence[str] = ()) -> FastAPI:
    """Build the app that serves `characters`.

    Args:
        characters: The characters, keyed by the `model` field of a request.
        api_key: The bearer token that clients must send. Without one, only loopback host names are accepted.
        origins: The allowed CORS origins.
    """
    worker = InferenceWorker()
    model_metadata = {"object": "model", "created": int(time.time()), "owned_by": "lmedr"}

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        worker.start_threads()
        yield
        worker.stop_threads()

    app = FastAPI(lifespan=lifespan, openapi_url=None)  # The docs pages would load third-party scripts.
    app.state.worker = worker
    app.add_middleware(AuthMiddleware, api_key=api_key, origins=origins)
    # Added last, so it is outermost: a preflight request has no API key, and error responses need CORS headers too.
    app.add_middleware(
        CORSMiddleware,
        allow_origins=origins,
        allow_methods=["GET", "POST"],
        allow_headers=["*"],
        expose_headers=[IGNORED_FIELDS_HEADER, TRUNCATED_INPUT_HEADER],
    )

    def resolve_model_name(name: str | None) -> str:
        """Validate `name`, which may be empty if there is only one character."""
        name = name or (next(iter(characters)) if len(characters) == 1 else "")
        if name not in characters:
            raise ApiError(404, f"no such model; the server has {', '.join(characters)}", "model_not_found", "model")
        return name

    async def run_job(job: Job, request: Request) -> list[Choice]:
        worker.submit_job(job)
        return await wait_for_job(job, request)

    async def start_stream(job: Job, request: Request) -> ReplyStream:
        stream = ReplyStream(job)
        await stream.wait_until_started(run_job(job, request))
        return stream

    @app.exception_handler(ApiError)
    async def handle_api_error(_: Request, error: ApiError) -> Response:
        return error.build_response()

    @app.exception_handler(HTTPException)
    async def handle_unknown_route(_: Request, error: HTTPException) -> Response:
        message = "the API is GET /v1/models, POST /v1/chat/completions and POST /v1/responses"
        return ApiError(error.status_code, message).build_response()

    @app.get("/health")
    async def get_health() -> Response:
        status = worker.get_status()
        return JSONResponse({"status": status}, 200 if status == "ok" else 503)

    @app.get("/v1/models")
    async def list_models() -> dict[str, Any]:
        return {"object": "list", "data": [{"id": name, **model_metadata} for name in characters]}

    @app.get("/v1/models/{name:path}")
    async def get_model(name: str) -> dict[str, Any]:
        return {"id": resolve_model_name(name), **model_metadata}

    @app.post("/v1/chat/completions")
    async def create_chat_completion(request: Request) -> Response:
        body = ChatRequest.parse_body(await read_body(request))
        name = resolve_model_name(body.model)
        job = Job(characters[name], body)
        if body.stream:
            events = stream_completion(name, body, await start_stream(job, request))
            return StreamingResponse(events, 200, build_headers(job), EVENT_STREAM_TYPE)
        return JSONResponse(build_completion(name, await run_job(job, request)), headers=build_headers(job))

    @app.post("/v1/responses")
    async def create_response(request: Request) -> Response:
        body = ResponsesRequest.parse_body(await read_body(request))
        name = resolve_model_name(body.model)
        job = Job(characters[name], body)
        builder = ResponseBuilder(name, body)
        if body.stream:
            events = builder.stream_response(await start_stream(job, request))
            return StreamingResponse(events, 200, build_headers(job), EVENT_STREAM_TYPE)
        return JSONResponse(builder.build_response(*await run_job(job, request)), headers=build_headers(job))

    return app


def build_headers(job: Job) -> dict[str, str]:
    """Build the headers that list the parts of a request that did not reach the model."""
    names_by_header = {
        IGNORED_FIELDS_HEADER: job.request.ignored_fields,
        TRUNCATED_INPUT_HEADER: job.prompt.truncated_parts,
    }
    return {header: ", ".join(names) for header, names in names_by_header.items() if names}


async def wait_for_job(job: Job, request: Request) -> list[Choice]:
    """Wait for the result of `job`, and cancel it on a client disconnect or after `REPLY_TIMEOUT_SECONDS`."""
    future = asyncio.wrap_future(job.future)
    # After the body, the only message that can arrive is a disconnect.
    disconnect: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([future, disconnect], timeout=REPLY_TIMEOUT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not future.done():
            raise ApiError(503, f"no reply within {REPLY_TIMEOUT_SECONDS} seconds; try again", "timeout")
        return future.result()
    finally:
        future.cancel()
        disconnect.cancel()
