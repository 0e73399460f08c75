"""The settings of the exported chat page."""

import hashlib
from pathlib import Path

from ...model_cards.writer import EXAMPLE_PERSONA
from ...models.decoding_config import DecodingConfig
from ...utils.atomic_io import format_json

LIBRARY_VERSION = "4.4.0"  # Of transformers.js, as in `package.json`.
LIBRARY_URL = f"https://cdn.jsdelivr.net/npm/@huggingface/transformers@{LIBRARY_VERSION}/dist/transformers.min.js"


def save_page_settings(config: DecodingConfig, directory: Path) -> None:
    """Save `page.json`, with a digest of the files in `directory` that identifies them in the browser's cache."""
    graph_paths = list(directory.glob("onnx/*"))
    hasher = hashlib.sha256()
    for path in sorted([*directory.glob("*.json"), *graph_paths]):
        with path.open("rb") as file:
            hasher.update(hashlib.file_digest(file, "sha256").digest())
    settings = {
        "profile": {"persona": config.persona or "\n".join(EXAMPLE_PERSONA), "greeting": config.greeting},
        "defaultPersona": config.persona or "",
        "libraryUrl": LIBRARY_URL,
        "modelDigest": hasher.hexdigest()[:16],
        "graphBytes": sum(path.stat().st_size for path in graph_paths),
    }
    (directory / "page.json").write_text(format_json(settings), "utf-8")
