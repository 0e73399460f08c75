"""Resolve the class of a saved model. Code from outside this package runs only with the user's consent."""

import hashlib
import sys
from collections.abc import Iterable
from pathlib import Path

from transformers.dynamic_module_utils import get_class_from_dynamic_module

from .. import __name__ as package_name
from .. import __version__
from ..errors import InputError
from ..models.modeling_utils import HubModel, find_source_files, get_class_reference

PACKAGE = sys.modules[package_name]


def resolve_class(reference: str, model_name: str, trust_remote_code: bool) -> type:
    """Resolve an `auto_map` reference. This package's classes come from the package, not from the model's directory."""
    local_reference = reference.rpartition("--")[2]  # transformers may prepend `REPOSITORY--`.
    package_class = getattr(PACKAGE, local_reference.rpartition(".")[2], None)
    if isinstance(package_class, type) and get_class_reference(package_class) == local_reference:
        return package_class
    if not trust_remote_code:
        raise InputError(
            f"{model_name} requires custom code, {reference}; review it, and add --trust_remote_code if you trust it"
        )
    return get_class_from_dynamic_module(reference, model_name)


def import_class_from_file(location: str) -> type:
    """Import the class at `location`, which has the form `FILE.py:CLASS`."""
    file_name, _, class_name = location.rpartition(":")
    path = Path(file_name).expanduser().resolve()
    if path.suffix != ".py" or not path.is_file():
        raise InputError(f"--model_class {location}: no such file; write it as FILE.py:CLASS")
    try:
        return get_class_from_dynamic_module(f"{path.stem}.{class_name}", path.parent)
    except AttributeError as error:
        if error.name != class_name:
            raise
        raise InputError(f"--model_class {location}: {path.name} defines no {class_name}") from None


def validate_model_class(model_class: type) -> None:
    """Raise an `InputError` if a saved model of `model_class` could not be loaded again."""
    if not (isinstance(model_class, type) and issubclass(model_class, HubModel)):
        raise InputError(f"{model_class} is not a subclass of LMEDR or RoRePo; see docs/extending.md for an example")
    for cls in (model_class, model_class.config_class):
        if cls.__module__ == "__main__" or cls.__qualname__ != cls.__name__:
            raise InputError(
                f"{cls.__name__} cannot be saved with its model; define it at the top level of an imported file"
            )


def hash_source_code(classes: Iterable[type]) -> str:
    """Hash the source files of `classes`, and the sibling modules that they import."""
    hasher = hashlib.sha256()
    paths = {path for cls in classes for path in find_source_files(cls)}
    for source in sorted({path.read_text("utf-8") for path in paths}):
        hasher.update(source.encode())
    return hasher.hexdigest()[:16]


def get_code_versions(model_class: type, tokenizer_class: type) -> dict[str, str]:
    """Return the package version, class name and source hash that `run.json` and `metrics.json` record."""
    model_classes = [base for base in model_class.__mro__ if issubclass(base, HubModel)]
    return {
        "lmedr_version": __version__,
        "model_class": get_class_reference(model_class),
        "model_code": hash_source_code([*model_classes, tokenizer_class]),
    }
