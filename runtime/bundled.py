"""The models that ship inside the package. This module does not import torch."""

from pathlib import Path

from ..errors import InputError

BUNDLED_PREFIX = "bundled:"
BUNDLED_MODEL = f"{BUNDLED_PREFIX}character"
BUNDLED_DIRECTORY = Path(__file__).parents[1] / "bundled"
# The `get_model_fingerprint` of each model's weights in earlier releases, which the records of their runs contain.
FORMER_FINGERPRINTS = {f"{BUNDLED_PREFIX}character": ["local weights 85f6ee09ffb524f2"]}


def resolve_model_path(model_name: str) -> str:
    """Resolve `bundled:NAME` to its directory. Any other `model_name` is returned unchanged."""
    if not model_name.startswith(BUNDLED_PREFIX):
        return model_name
    config_files = BUNDLED_DIRECTORY.glob("*/config.json")
    directories = {f"{BUNDLED_PREFIX}{path.parent.name}": path.parent for path in config_files}
    if model_name not in directories:
        raise InputError(f"{model_name}: no such bundled model; the package has {', '.join(directories) or 'none'}")
    return str(directories[model_name])
