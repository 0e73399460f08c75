"""`lmedr export`: merge an adapter into a complete Hub model, or convert a model to ONNX."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError
from ..model_cards.publishing import load_provenance, save_hub_model
from ..model_cards.writer import OnnxCardText, Provenance, build_model_card
from ..runtime.loading import load_adapter_record, load_model
from ..utils.atomic_io import validate_empty_directory, write_atomically
from . import get_family

logger = logging.getLogger(__name__)

ONNX_MODULES = ("onnxruntime", "onnx_ir", "onnxscript")


def export_model(model: str, destination: str, trust_remote_code: bool = False) -> None:
    """Merge the adapter `model` into its base model, and save the result to `destination`."""
    output_directory = Path(destination)
    validate_empty_directory(output_directory)
    if load_adapter_record(model) is None:
        raise InputError(f"{model} is not an adapter, so there is nothing to merge; use it or copy it directly")
    merged_model, tokenizer = load_model(model, trust_remote_code, use_cache=True)
    provenance = build_provenance(model, output_directory.resolve().name)
    family_text = get_family(model).get_card_text(merged_model.config)
    with write_atomically(output_directory) as staging_directory:
        save_hub_model(merged_model, tokenizer, family_text, provenance, staging_directory)


def build_provenance(model: str, name: str) -> Provenance:
    """Return the provenance of `model` under a new `name`. Only a finished adapter saves its own."""
    origin = "It was exported from a checkpoint of an adapter."
    if load_adapter_record(model) is None:
        origin = "It was exported from a complete model, whose card credits the training data."
    return replace(load_provenance(model) or Provenance("", None, origin, []), name=name)


def export_onnx_model(
    model: str,
    destination: str,
    page_files: Sequence[Path],
    trust_remote_code: bool = False,
    quantize: bool = True,
    hub_model_id: str | None = None,
) -> None:
    """Save `model` to `destination` for transformers.js, with a model card and the chat page in `page_files`.

    Args:
        quantize: Whether the weights are int8, and not fp32.
        hub_model_id: The Hub name of the model and of its Space, which the card links.
    """
    if missing_modules := [name for name in ONNX_MODULES if find_spec(name) is None]:
        raise InputError(
            f'--format onnx requires {missing_modules[0]}; run `pip install ".[onnx]"` in the lmedr checkout, with '
            "Python 3.14, since onnxruntime has no build for 3.15"
        )
    from .onnx_export import directory, page

    output_directory = Path(destination)
    validate_empty_directory(output_directory)
    directory.validate_hub_name(hub_model_id)
    source_model, tokenizer = directory.validate_exportable(model, *load_model(model, trust_remote_code), quantize)
    source_model.to("cpu").float()
    graphs = directory.build_graphs(source_model, tokenizer.model_max_length, quantize)
    config_files = directory.build_config_files(source_model, tokenizer, quantize)
    omitted_features = directory.find_omitted_features(source_model, tokenizer)
    family_text = get_family(model).get_card_text(source_model.config)
    provenance = build_provenance(model, hub_model_id or output_directory.resolve().name)
    onnx_text = OnnxCardText(quantize, hub_model_id, omitted_features)
    card = build_model_card(source_model, tokenizer, family_text, provenance, onnx_text=onnx_text)
    with write_atomically(output_directory) as staging_directory:
        directory.save_graphs(graphs, staging_directory)
        directory.verify_graphs(model, source_model, tokenizer, staging_directory, quantize)
        for file_name, text in config_files.items():
            (staging_directory / file_name).write_text(text, "utf-8")
        page.save_page_settings(source_model.config, staging_directory)
        for path in page_files:
            shutil.copyfile(path, staging_directory / path.name)
        card.save(staging_directory / "README.md")
    if omitted_features:
        logger.warning("the export replies without these features of %s: %s", model, ", ".join(omitted_features))
