"""Create the model that a run trains: a new one from a backbone, or a saved one to continue."""

from pathlib import Path

import torch

from ..errors import InputError
from ..families.family import InitializationArguments
from ..models.configuration_utils import get_declared_settings
from ..models.modeling_utils import HubModel
from ..models.tokenization_utils import DialogueTokenizer
from ..runtime.adapters import Adapter
from ..runtime.loading import (
    load_adapter_record,
    load_adapter_weights,
    load_model,
    resolve_model_class,
    translate_load_errors,
)
from .character import SavedCharacter
from .data import RunData
from .model_arguments import ModelArguments

DEFAULT_MAX_HISTORY = 7


def resolve_lora_rank(source_model: str, requested_rank: int | None) -> int:
    """Return the rank of the run's adapter, or 0 if all weights are trained. `requested_rank` is `--lora_rank`."""
    source_adapter = load_adapter_record(source_model)
    if source_adapter is None or requested_rank == 0:
        return requested_rank or 0
    if requested_rank not in (None, source_adapter.rank):
        raise InputError(
            f"{source_model} has lora_rank={source_adapter.rank}, which continuing cannot change; remove --lora_rank"
        )
    return source_adapter.rank


def resolve_adapter_base(source_model: str) -> str:
    """Return the base model of `source_model` if it is an adapter, and otherwise `source_model` itself."""
    source_adapter = load_adapter_record(source_model)
    return source_adapter.base if source_adapter else source_model


def validate_keep_adapter(source_model: str, lora_rank: int, push_to_hub: bool) -> None:
    """Raise an `InputError` if `--keep_adapter` cannot produce a usable adapter."""
    if not lora_rank:
        raise InputError("--keep_adapter requires an adapter; add --lora_rank")
    if push_to_hub and Path(resolve_adapter_base(source_model)).exists():
        raise InputError("--push_to_hub cannot publish an adapter whose base model is local; remove --keep_adapter")


def attach_adapter(model: HubModel, tokenizer: DialogueTokenizer, source_model: str, rank: int, bf16: bool) -> Adapter:
    """Add a LoRA adapter to `model`, and load its weights from `source_model` if that is an adapter."""
    adapter = Adapter(model, tokenizer, resolve_adapter_base(source_model), rank, bf16)
    if load_adapter_record(source_model) is not None:
        adapter.load_state_dict(load_adapter_weights(source_model))
    return adapter


def initialize_model(
    model_args: ModelArguments, data: RunData, is_adapter: bool, device: torch.device
) -> tuple[HubModel, DialogueTokenizer]:
    """Load the dialogue model that `model_args` names, or create one from its backbone."""
    if model_args.is_continuation:
        return load_source_model(model_args, is_adapter)
    initialization_args = InitializationArguments(
        backbone=model_args.model_name_or_path,
        model_class=model_args.model_class,
        settings=model_args.get_config_overrides(),
        options=model_args.get_initialization_flags(),
        max_history=model_args.max_history or DEFAULT_MAX_HISTORY,
        is_adapter=is_adapter,
        turns=data.turns,
        style=data.style,
        device=device,
    )
    return model_args.family.initialize_model(initialization_args)


def configure_persona(model: HubModel, character: SavedCharacter | None, save_persona: bool) -> None:
    """Store `character` in the config, or clear the source model's persona if `save_persona` is false."""
    if character is not None:
        model.config.update({"persona": character.persona, "greeting": character.greeting})
    elif not save_persona and getattr(model.config, "persona", None):
        model.config.update({"persona": None, "greeting": None})


def configure_generation(model: HubModel, num_beams: int | None, max_length: int | None) -> None:
    """Store the values that are not `None` in the generation config."""
    overrides = {"num_beams": num_beams, "max_length": max_length}
    model.generation_config.update(**{key: value for key, value in overrides.items() if value is not None})
    if num_beams == 1:  # transformers does not save a beam search option without beam search.
        model.generation_config.early_stopping = False


def load_source_model(model_args: ModelArguments, is_adapter: bool) -> tuple[HubModel, DialogueTokenizer]:
    """Load a saved dialogue model in fp32, with the config overrides and the class of `model_args`."""
    source_model = model_args.model_name_or_path
    overrides = model_args.get_config_overrides()
    source_class = resolve_model_class(source_model, model_args.trust_remote_code)
    declarations = get_declared_settings(source_class.config_class)
    source_overrides = {key: value for key, value in overrides.items() if key in declarations}
    for key, value in source_overrides.items():
        source_value = model_args.source_config.get(key, declarations[key].default)
        if declarations[key].fixed and value != source_value:
            raise InputError(
                f"{source_model} has {key}={source_value}, which continuing cannot change to {value}; "
                "remove the flag or recipe key that sets it"
            )

    model, tokenizer = load_model(
        source_model,
        model_args.trust_remote_code,
        merge_adapter=not is_adapter,
        dtype=torch.float32,
        **source_overrides,
    )
    tokenizer.max_history = model_args.max_history or tokenizer.max_history
    if model_args.model_class is not source_class:
        with translate_load_errors(source_model):
            model = convert_to_subclass(model, model_args.model_class, overrides)
    return model, tokenizer


def convert_to_subclass(model: HubModel, subclass: type[HubModel], overrides: dict[str, object]) -> HubModel:
    """Return a `subclass` instance with the weights of `model`. Its additional weights are randomly initialized."""
    subclass_model = subclass(subclass.config_class(**model.config.to_dict() | overrides))
    if unexpected_keys := subclass_model.load_state_dict(model.state_dict(), strict=False).unexpected_keys:
        raise ValueError(f"checkpoint has unexpected keys for {subclass.__name__}: {unexpected_keys[0]}")
    subclass_model.generation_config = model.generation_config
    return subclass_model
