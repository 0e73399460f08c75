"""Load saved models, and report failures as `InputError`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch.nn import functional as F
from transformers import AutoModelForSeq2SeqLM, GenerationConfig, PreTrainedConfig
from transformers.models.auto.tokenization_auto import get_tokenizer_config
from transformers.utils import cached_file

from ..errors import InputError
from ..models.modeling_utils import HubModel
from ..models.nli_classifier import NliClassifier
from ..models.tokenization_utils import DialogueTokenizer
from .adapters import (
    ADAPTER_WEIGHTS_FILE,
    EMBEDDING_KEY,
    AdapterRecord,
    StateDict,
    build_complete_state_dict,
    hash_base_weights,
    select_frozen_tensors,
)
from .bundled import resolve_model_path
from .classes import resolve_class
from .hardware import get_process_state


@contextmanager
def translate_load_errors(model_name: str) -> Iterator[None]:
    """Re-raise a loading failure in the block as an `InputError` that names `model_name`."""
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        reason = str(error).strip().splitlines()[0]
        raise InputError(f"{model_name}: cannot load a model ({reason}); pass a model directory or Hub name") from None


def load_config_dict(model_name: str) -> dict[str, Any]:
    """Read a model's `config.json`, without loading its weights or running its code."""
    with translate_load_errors(model_name):
        path = Path(model_name)
        if path.is_file() or (not path.exists() and model_name.startswith(("/", ".", "~"))):
            raise OSError("no such directory")
        config, _ = PreTrainedConfig.get_config_dict(resolve_model_path(model_name))
        if "model_type" not in config:
            raise OSError("it has no config.json, so its training may not have finished")
    return config


def is_dialogue_model(config: dict[str, Any]) -> bool:
    """Return whether `config` belongs to one of this package's models, and not to a backbone such as BART."""
    return "persona-chat" in config.get("custom_pipelines", {})


def resolve_model_class(model_name: str, trust_remote_code: bool = False) -> type[HubModel]:
    """Resolve the class that a dialogue model's `auto_map` names."""
    config = load_config_dict(model_name)
    if not is_dialogue_model(config):
        raise InputError(
            f"{model_name} is a {config['model_type']} model, not LMEDR or RoRePo; train from it with `lmedr train`, "
            "or if it is the authors' checkpoint run `lmedr convert`"
        )
    with translate_load_errors(model_name):
        return resolve_class(config["auto_map"]["AutoModel"], model_name, trust_remote_code)


def load_adapter_record(model_name: str) -> AdapterRecord | None:
    """Read the `adapter` entry of a model's config. Return `None` for a complete model."""
    fields = load_config_dict(model_name).get("adapter")
    return None if fields is None else AdapterRecord(**fields)


def load_adapter_weights(model_name: str) -> StateDict:
    """Load the weights file of an adapter."""
    with translate_load_errors(model_name):
        return load_file(cached_file(resolve_model_path(model_name), ADAPTER_WEIGHTS_FILE))


def load_tokenizer(model_name: str, trust_remote_code: bool = False) -> DialogueTokenizer:
    """Load a model's tokenizer. An adapter's is built from that of its base model."""
    tokenizer_class: type[DialogueTokenizer]
    if record := load_adapter_record(model_name):
        tokenizer_class = resolve_class(record.tokenizer_class, model_name, trust_remote_code)
        with translate_load_errors(record.base):
            return tokenizer_class.from_pretrained(record.base, **record.tokenizer_settings)
    with translate_load_errors(model_name):
        references = get_tokenizer_config(model_name).get("auto_map", {}).get("AutoTokenizer")
        if not references:
            raise OSError("it has no tokenizer; save the model's tokenizer in the same directory")
        tokenizer_class = resolve_class(references[0], model_name, trust_remote_code)
        return tokenizer_class.from_pretrained(model_name)


def load_model(
    model_name: str,
    trust_remote_code: bool = False,
    model_class: type[HubModel] | None = None,
    merge_adapter: bool = True,
    **config_overrides: Any,
) -> tuple[HubModel, DialogueTokenizer]:
    """Load a complete model onto this process's device, with its tokenizer.

    Args:
        model_name: The directory, Hub name or `bundled:NAME` of a complete model or an adapter.
        model_class: Overrides the class that the model's config names.
        merge_adapter: If false, an adapter's LoRA matrices are omitted, so that the caller can inject them as layers.
        config_overrides: Config fields to override, or `dtype`.
    """
    model_class = model_class or resolve_model_class(model_name, trust_remote_code)
    record = load_adapter_record(model_name)
    with translate_load_errors(model_name):
        if record is None:
            model, loading_info = model_class.from_pretrained(model_name, output_loading_info=True, **config_overrides)
        else:
            fields = {key: value for key, value in load_config_dict(model_name).items() if key != "adapter"}
            config = model_class.config_class(**fields | config_overrides | {"dtype": "float32"})
            frozen_state = load_base_weights(model_name, record, model_class, config.vocab_size, trust_remote_code)
            adapter_state = load_adapter_weights(model_name)
            state_dict = build_complete_state_dict(frozen_state, adapter_state, record.marker_ids, merge_adapter)
            model, loading_info = model_class.from_pretrained(
                None, config=config, state_dict=state_dict, output_loading_info=True
            )
            model.generation_config = GenerationConfig.from_pretrained(resolve_model_path(model_name))
    if missing_keys := loading_info["missing_keys"]:
        raise InputError(f"{model_name}: checkpoint is missing the key {min(missing_keys)}; pass a complete model")
    if unexpected_keys := loading_info["unexpected_keys"]:
        raise InputError(
            f"{model_name}: checkpoint has unexpected keys for {model_class.__name__}, such as {min(unexpected_keys)}; "
            "save it from the subclass that defines them"
        )
    return model.to(get_process_state().device), load_tokenizer(model_name, trust_remote_code)


def load_base_weights(
    adapter_name: str, record: AdapterRecord, model_class: type[HubModel], vocab_size: int, trust_remote_code: bool
) -> StateDict:
    """Load the frozen weights of an adapter's base model, and verify them against `record.base_digest`."""
    remedy = "correct `adapter.base` in its config.json"
    try:
        is_backbone = not is_dialogue_model(load_config_dict(record.base))
    except InputError as error:
        raise InputError(f"{adapter_name} is an adapter whose base cannot be loaded; {remedy} ({error})") from None
    if is_backbone:
        base_model = AutoModelForSeq2SeqLM.from_pretrained(
            record.base, dtype=torch.float32, trust_remote_code=False, use_kernels=False
        )
    else:
        base_model, _ = load_model(record.base, trust_remote_code)
    frozen_state = select_frozen_tensors(model_class, base_model.cpu().state_dict())
    if EMBEDDING_KEY in frozen_state:
        added_token_count = vocab_size - len(frozen_state[EMBEDDING_KEY])
        frozen_state[EMBEDDING_KEY] = F.pad(frozen_state[EMBEDDING_KEY], (0, 0, 0, added_token_count))
    if hash_base_weights(frozen_state, record.marker_ids) != record.base_digest:
        raise InputError(f"{adapter_name} is an adapter for other weights than those now in {record.base}; {remedy}")
    return frozen_state


def get_model_fingerprint(model_name: str) -> str:
    """Identify a Hub model by its name, and a local one by the hash of its weights, so that no path is recorded."""
    directory = Path(resolve_model_path(model_name))
    if not directory.is_dir():
        return model_name
    hasher = hashlib.sha256()
    for path in sorted([*directory.glob("*.safetensors"), *directory.glob("pytorch_model*.bin")]):
        with path.open("rb") as file:
            hasher.update(hashlib.file_digest(file, "sha256").digest())
    return f"local weights {hasher.hexdigest()[:16]}"


def validate_rerank_classifier(classifier_name: str | None, decoding: str) -> None:
    """Raise an `InputError` if `--rerank_judge` is set with a `decoding` that has no candidates to rerank."""
    if classifier_name and decoding != "rerank":
        raise InputError(f"--rerank_judge has no effect with --decoding {decoding}; add --decoding rerank")


def load_nli_classifier(model_name: str) -> NliClassifier:
    """Load an NLI classifier onto this process's device."""
    load_config_dict(model_name)  # Reports a wrong path more clearly than transformers does.
    with translate_load_errors(model_name):
        return NliClassifier(model_name, get_process_state().device)
