"""The files of the chat page, which `lmedr demo` serves and the ONNX export contains."""

from pathlib import Path
from typing import Literal

PAGE_DIRECTORY = Path(__file__).parent / "page"


def find_page_files(backend: Literal["server", "browser"]) -> list[Path]:
    """Return the shared files, and those of the `backend` that runs the model. All are served from one directory."""
    patterns = ["index.html", "page.css", "*.js", f"{backend}/*.js"]
    return sorted(path for pattern in patterns for path in PAGE_DIRECTORY.glob(pattern))
