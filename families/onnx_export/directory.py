"""Validate a model for the ONNX export, and write the files that transformers.js loads."""

import re
from pathlib import Path
from typing import cast

from ...errors import InputError
from ...models.int8 import BLOCK_SIZE
from ...models.modeling_lmedr import LmedrForConditionalGeneration
from ...models.modeling_utils import HubModel
from ...models.text_style import TextStyle
from ...models.tokenization import LmedrTokenizer
from ...models.tokenization_utils import DialogueTokenizer
from ...utils.atomic_io import format_json
from .decoder import build_decoder
from .encoder import build_encoder
from .graph import BartGraph
from .int8_graph import Int8BartGraph
from .runner import OnnxRunner, measure_divergence
from .tokenizer import build_tokenizer_files

MAX_DIVERGENCE = 0.1  # In nats per token. Quantizing BART-base causes about 0.001.
SERVER_REMEDY = "serve it with `lmedr serve` instead"
ARCHITECTURE_FIELDS = (
    *("vocab_size", "d_model", "max_position_embeddings", "is_encoder_decoder"),
    *("encoder_layers", "encoder_attention_heads", "decoder_layers", "decoder_attention_heads"),
)


def validate_hub_name(hub_model_id: str | None) -> None:
    if hub_model_id is not None and not re.fullmatch(r"[\w.-]+/[\w.-]+", hub_model_id, re.ASCII):
        raise InputError(f"--hub_model_id must have the form USER/NAME, not {hub_model_id!r}")


def validate_exportable(
    model_name: str, model: HubModel, tokenizer: DialogueTokenizer, quantize: bool
) -> tuple[LmedrForConditionalGeneration, LmedrTokenizer]:
    """Return `model` and `tokenizer`, or raise an `InputError` unless the export computes what they do."""
    for instance, expected_class in ((model, LmedrForConditionalGeneration), (tokenizer, LmedrTokenizer)):
        if type(instance) is not expected_class:
            raise InputError(
                f"{model_name} uses {type(instance).__name__}, but --format onnx supports only "
                f"{expected_class.__name__} itself; {SERVER_REMEDY}"
            )
    config = model.config
    if config.activation_function != "gelu":
        raise InputError(
            f"{model_name} has activation_function={config.activation_function!r}, but --format onnx supports only "
            f"'gelu'; {SERVER_REMEDY}"
        )
    if quantize and any(size % BLOCK_SIZE for size in (config.d_model, config.encoder_ffn_dim, config.decoder_ffn_dim)):
        raise InputError(f"{model_name} has layer sizes that are not multiples of {BLOCK_SIZE}; add --quantize false")
    return cast(LmedrForConditionalGeneration, model), cast(LmedrTokenizer, tokenizer)


def find_omitted_features(model: LmedrForConditionalGeneration, tokenizer: LmedrTokenizer) -> list[str]:
    """Name the features that `lmedr chat` uses by default with `model`, and that the export lacks."""
    config = model.config
    uses_reranking = config.chat_decoding == "rerank"
    is_used = {
        "retrieval": config.use_recall,
        "reranking": uses_reranking,
        "the contradiction classifier": uses_reranking and config.use_check_head,
        "beam search": not uses_reranking and (model.generation_config.num_beams or 1) > 1,
        "detokenization": tokenizer.style != TextStyle(),
    }
    return [name for name, value in is_used.items() if value]


def build_graphs(model: LmedrForConditionalGeneration, max_length: int, quantize: bool) -> dict[str, BartGraph]:
    """Build the encoder and the decoder, keyed by the paths at which transformers.js looks for them."""
    graph_class, suffix = (Int8BartGraph, "_quantized") if quantize else (BartGraph, "")
    encoder_graph = graph_class("encoder", model)
    build_encoder(encoder_graph, model.model.encoder, max_length)
    decoder_graph = graph_class("decoder", model)
    build_decoder(decoder_graph, model)
    return {
        f"onnx/encoder_model{suffix}.onnx": encoder_graph,
        f"onnx/decoder_model_merged{suffix}.onnx": decoder_graph,
    }


def build_config_files(
    model: LmedrForConditionalGeneration, tokenizer: LmedrTokenizer, quantize: bool
) -> dict[str, str]:
    """Return the contents of the model's and the tokenizer's JSON files, by file name."""
    config = {
        "model_type": "bart",  # The graphs have the interface of BART's.
        **{name: getattr(model.config, name) for name in ARCHITECTURE_FIELDS},
        "transformers.js_config": {"dtype": "q8" if quantize else "fp32"},
    }
    generation_config = model.generation_config.to_diff_dict() | {"num_beams": 1}  # transformers.js has no beam search.
    return {
        "config.json": format_json(config),
        "generation_config.json": format_json(generation_config),
        **build_tokenizer_files(tokenizer, model.config.persona or ""),
    }


def save_graphs(graphs: dict[str, BartGraph], directory: Path) -> None:
    for relative_path, graph in graphs.items():
        path = directory / relative_path
        path.parent.mkdir(exist_ok=True)
        graph.save_model(path)


def verify_graphs(
    model_name: str, model: LmedrForConditionalGeneration, tokenizer: LmedrTokenizer, directory: Path, quantize: bool
) -> None:
    """Run the graphs in `directory`, and raise an `InputError` if their predictions are far from those of `model`."""
    divergence = measure_divergence(OnnxRunner(directory), model, tokenizer)
    if not divergence <= MAX_DIVERGENCE:
        raise InputError(
            f"the export of {model_name} has a KL divergence of {divergence:.2f} from it, above {MAX_DIVERGENCE}; "
            + ("add --quantize false" if quantize else SERVER_REMEDY)
        )
