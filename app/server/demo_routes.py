"""The routes that `lmedr demo` adds to the API: the page's files, its initial persona, uploads, and Retry."""

import copy
import tempfile
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse

from ...corpora.character_cards import CharacterProfile, read_character
from ...errors import InputError
from ...model_cards.writer import EXAMPLE_PERSONA
from ...models.reranking import compute_mbr_utilities
from ..chat import Character
from .api import wait_for_job
from .completions import build_completion
from .errors import ApiError
from .middleware import read_body
from .page_files import find_page_files
from .schemas import ChatRequest
from .worker import Job

PAGE_FILES = {f"/{path.name}".removesuffix("index.html"): path for path in find_page_files("server")}
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
MAX_UPLOAD_BYTES = 32_000_000  # A character card may be embedded in a large PNG.
RETRY_CANDIDATE_COUNT = 2  # Per choice. Reranking many candidates selects the same reply at any temperature.
# Allow only same-origin scripts and requests, and forbid framing. `StaticFiles` has no option for response headers.
PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'", "Cache-Control": "no-cache"}


def add_demo_routes(app: FastAPI, character: Character) -> None:
    """Add the page's routes to `app`. The page starts with the persona and greeting of `character`."""

    async def get_page_file(request: Request) -> Response:
        path = PAGE_FILES[request.scope["route"].path]
        return FileResponse(path, headers=PAGE_HEADERS, media_type=MEDIA_TYPES[path.suffix])

    for path in PAGE_FILES:
        app.add_api_route(path, get_page_file)

    @app.get("/character")
    async def get_character() -> dict[str, Any]:
        profile = CharacterProfile(character.facts or list(EXAMPLE_PERSONA), character.greetings)
        return {
            "profile": serialize_profile(profile),
            "defaultPersona": "\n".join(character.facts),  # The API uses it for a request without a persona.
            "maxUploadBytes": MAX_UPLOAD_BYTES,
        }

    @app.post("/character")
    async def upload_character(request: Request) -> dict[str, Any]:
        return serialize_profile(
            await run_in_threadpool(read_uploaded_profile, await read_body(request, MAX_UPLOAD_BYTES))
        )

    @app.post("/retry")
    async def sample_alternatives(request: Request) -> dict[str, Any]:
        """Return a chat completion with varied choices, in descending order of MBR utility."""
        job = Job(limit_candidates(character), ChatRequest.parse_body(await read_body(request)))
        app.state.worker.submit_job(job)
        choices = await wait_for_job(job, request)
        indices = compute_mbr_utilities([choice.text for choice in choices]).argsort(descending=True, stable=True)
        return build_completion("demo", [choices[index] for index in indices.tolist()])


def limit_candidates(character: Character) -> Character:
    """Return `character`, or a copy with `RETRY_CANDIDATE_COUNT` candidates per reply if it decodes with `rerank`."""
    if character.options["decoding"] != "rerank":
        return character
    limited_character = copy.copy(character)
    limited_character.options = character.options | {"num_candidates": RETRY_CANDIDATE_COUNT}
    return limited_character


def serialize_profile(profile: CharacterProfile) -> dict[str, Any]:
    return {"persona": "\n".join(profile.facts), "greeting": next(iter(profile.greetings), None)}


def read_uploaded_profile(content: bytes) -> CharacterProfile:
    """Parse `content` as a character card or a persona file."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "persona")
        path.write_bytes(content)
        try:
            return read_character(path)
        except InputError as error:
            raise ApiError(400, str(error).replace(str(path), "this file")) from None
