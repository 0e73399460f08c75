"""Adapters: LoRA on a frozen base model, with all small parameters trained in full.

An adapter directory contains `config.json`, whose `adapter` entry is an `AdapterRecord`, and `adapter.safetensors`.
That file has every trainable tensor under its name in the complete model, and also:

- `LAYER.lora_A` and `LAYER.lora_B`, whose product is added to `LAYER.weight`;
- `marker_embeddings`, the embedding rows of the special tokens that the base model was not trained on.

The file is not in PEFT's format, which transformers would load onto plain BART, without the memories.
`configuration_adapter.py` makes transformers' auto classes raise an error that names `lmedr export`.
"""

import hashlib
import json
import re
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.models.bart.modeling_bart import BartScaledWordEmbedding

from ..models.modeling_utils import HubModel, copy_config_permissions, find_source_files, get_class_reference
from ..models.tokenization_utils import DialogueTokenizer
from ..utils.atomic_io import format_json
from .configuration_adapter import AdapterConfig

ADAPTER_WEIGHTS_FILE = "adapter.safetensors"
SPECIAL_EMBEDDINGS_KEY = "marker_embeddings"
EMBEDDING_KEY = "model.shared.weight"
SUPPRESSED_LOGIT = -1e4  # Below any logit of a real token, and representable in fp16.

StateDict = dict[str, Tensor]


@dataclass
class AdapterRecord:
    """The `adapter` entry of `config.json`, which identifies the base model.

    Args:
        base: The Hub name or directory of the base model.
        base_digest: The hash of the base model's frozen weights.
        rank: The LoRA rank.
        marker_ids: The IDs of the special tokens that have trainable embeddings.
        tokenizer_class, tokenizer_settings: The class and arguments that build the tokenizer from the base model's.
    """

    base: str
    base_digest: str
    rank: int
    marker_ids: list[int]
    tokenizer_class: str
    tokenizer_settings: dict[str, Any]


class SpecialTokenEmbeddings(nn.Module):
    """Trainable embedding rows for `token_ids`. PEFT's trainable tokens would copy the whole matrix on every call."""

    def __init__(self, embedding: nn.Embedding, token_ids: list[int]) -> None:
        super().__init__()
        self.rows = nn.Parameter(embedding.weight[token_ids].detach().clone())
        row_of_token = torch.zeros(embedding.num_embeddings, dtype=torch.long, device=self.rows.device)
        row_of_token[token_ids] = torch.arange(1, len(token_ids) + 1, device=self.rows.device)
        self.row_of_token = nn.Buffer(row_of_token, persistent=False)  # 0 for every other token.

    def add_embeddings(self, embedding: BartScaledWordEmbedding, inputs: tuple[Tensor], output: Tensor) -> Tensor:
        """Add the trainable rows to `output`, as a forward hook of an `embedding` whose own rows for them are zero."""
        padded_rows = F.pad(self.rows, (0, 0, 1, 0))  # (1 + special tokens, hidden size), with a zero row first
        return output + F.embedding(self.row_of_token[inputs[0]], padded_rows) * embedding.embed_scale


class Adapter:
    """An adapter that is injected into `model` in place.

    Args:
        base: The Hub name or directory of the base model.
        rank: The LoRA rank.
        bf16: Whether to store the frozen weights in bf16.
    """

    def __init__(self, model: HubModel, tokenizer: DialogueTokenizer, base: str, rank: int, bf16: bool) -> None:
        from peft import LoraConfig, inject_adapter_in_model  # It takes seconds to import.
        from peft.tuners.lora import LoraLayer

        self.model = model
        pretrained_ids = {getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad", "unk")}
        special_token_ids = sorted(set(tokenizer.all_special_ids) - pretrained_ids)
        frozen_state = select_frozen_tensors(type(model), model.state_dict())
        self.record = AdapterRecord(
            base=str(Path(base).resolve()) if Path(base).exists() else base,
            base_digest=hash_base_weights(frozen_state, special_token_ids),
            rank=rank,
            marker_ids=special_token_ids,
            tokenizer_class=get_class_reference(type(tokenizer)),
            tokenizer_settings=tokenizer.get_dialogue_settings(),
        )
        frozen_parameters = {model.get_parameter(name) for name in frozen_state}

        embedding = model.get_input_embeddings()
        model.markers = SpecialTokenEmbeddings(embedding, special_token_ids)
        embedding.weight.data[special_token_ids] = 0
        for stack in (model.get_encoder(), model.get_decoder()):
            stack.embed_tokens.register_forward_hook(model.markers.add_embeddings)
        # The tied LM head does not see the trainable rows, so their tokens must never be predicted.
        logits_bias = model.final_logits_bias.clone()
        logits_bias[:, special_token_ids] = SUPPRESSED_LOGIT
        del model.final_logits_bias
        model.final_logits_bias = nn.Parameter(logits_bias)

        lora_config = LoraConfig(r=rank, lora_alpha=rank, target_modules=model.lora_targets)
        inject_adapter_in_model(model=model, peft_config=lora_config)
        for parameter in model.parameters():
            parameter.requires_grad = parameter not in frozen_parameters
        if bf16:
            for parameter in frozen_parameters:
                parameter.data = parameter.data.bfloat16()
        for module in model.modules():
            if isinstance(module, LoraLayer):  # PEFT would cast each input to the dtype of the LoRA matrices.
                module.cast_input_dtype_enabled = False

    def get_trainable_parameters(self) -> StateDict:
        """Return the trainable parameters, keyed as in the adapter's weights file."""
        parameters = self.model.named_parameters()
        return {get_checkpoint_key(name): parameter for name, parameter in parameters if parameter.requires_grad}

    @torch.no_grad()
    def load_state_dict(self, state_dict: StateDict) -> None:
        """Copy the tensors of `state_dict` into the trainable parameters."""
        for key, parameter in self.get_trainable_parameters().items():
            if key in state_dict:  # A subclass may have added parameters since the adapter was saved.
                parameter.copy_(state_dict[key])

    def save_pretrained(self, directory: str | Path) -> None:
        """Save the adapter's weights and config to `directory`."""
        save_adapter(self.model, self.record, self.get_trainable_parameters(), Path(directory))


def get_checkpoint_key(parameter_name: str) -> str:
    """Map `parameter_name` to its key in the weights file, which has no trace of the wrapper modules."""
    if parameter_name == "markers.rows":
        return SPECIAL_EMBEDDINGS_KEY
    return parameter_name.replace(".base_layer", "").removesuffix(".default.weight")


def save_adapter(model: HubModel, record: AdapterRecord, state_dict: StateDict, directory: Path) -> None:
    """Save `state_dict` to `directory`, with the configs of `model` and the source files that `auto_map` needs."""
    directory.mkdir(parents=True, exist_ok=True)
    save_file(
        {key: tensor.detach().cpu().contiguous() for key, tensor in state_dict.items()},
        directory / ADAPTER_WEIGHTS_FILE,
    )
    model.update_config_metadata()
    config = json.loads(model.config.to_json_string()) | {"adapter": asdict(record)}
    config["auto_map"]["AutoConfig"] = get_class_reference(AdapterConfig)
    (directory / "config.json").write_text(format_json(config), "utf-8")
    copy_config_permissions(directory)
    model.generation_config.save_pretrained(directory)
    subclass_files = find_source_files(type(model)) if model.is_subclass() else set()
    for path in find_source_files(AdapterConfig) | subclass_files:
        shutil.copyfile(path, directory / path.name)


def select_frozen_tensors(model_class: type[HubModel], state_dict: StateDict) -> StateDict:
    """Select the tensors of a base model's `state_dict` that an adapter does not train."""
    return {key: tensor for key, tensor in state_dict.items() if re.fullmatch(model_class.frozen_weights, key)}


def hash_base_weights(frozen_state: StateDict, special_token_ids: list[int]) -> str:
    """Hash the frozen weights as fp16, so that a half-precision copy of the base model has the same hash."""
    hasher = hashlib.sha256()
    for key in sorted(frozen_state):
        values = frozen_state[key].to("cpu", torch.float16, copy=True)
        if key == EMBEDDING_KEY:
            values[special_token_ids] = 0
        hasher.update(values.numpy().data)
    return hasher.hexdigest()[:32]


def build_complete_state_dict(
    frozen_state: StateDict, adapter_state: StateDict, special_token_ids: list[int], merge_lora: bool
) -> StateDict:
    """Combine base and adapter tensors in fp32. The LoRA matrices are merged if `merge_lora`, and otherwise dropped."""
    # Copy the tensors, since one view would keep the base model's whole file in memory.
    state_dict = {key: tensor.to(torch.float32, copy=True) for key, tensor in (frozen_state | adapter_state).items()}
    state_dict[EMBEDDING_KEY][special_token_ids] = state_dict.pop(SPECIAL_EMBEDDINGS_KEY)
    for layer_name in [key.removesuffix(".lora_A") for key in adapter_state if key.endswith(".lora_A")]:
        lora_a = state_dict.pop(f"{layer_name}.lora_A")  # (rank, in_features)
        lora_b = state_dict.pop(f"{layer_name}.lora_B")  # (out_features, rank)
        if merge_lora:
            state_dict[f"{layer_name}.weight"].addmm_(lora_b, lora_a)
    return state_dict
