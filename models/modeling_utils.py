"""The base class and utilities that make LMEDR and RoRePo loadable as Hub models."""

import inspect
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor
from transformers import PreTrainedConfig
from transformers.dynamic_module_utils import get_relative_import_files

from .pipeline_lmedr import PersonaChatPipeline
from .prefix_cache import PrefixCache

if TYPE_CHECKING:
    from transformers import PreTrainedModel as MixinBase
else:
    MixinBase = object

START_TOKEN_IN_LABELS_MESSAGE = (
    "labels begin with a start token; build them with `tokenizer.encode_turn`, not `text_target`"
)


class HubModel(MixinBase):
    """A mixin for a model whose directory loads without this package. List it before `PreTrainedModel` in the bases."""

    accepts_loss_kwargs = False  # The losses are means, so Trainer must divide them by `gradient_accumulation_steps`.

    def __init__(self, config: PreTrainedConfig) -> None:
        auto_map = getattr(config, "auto_map", None) or {}
        saved_class = auto_map.get("AutoModel", "").rpartition(".")[2]
        if saved_class and saved_class not in [base.__name__ for base in type(self).__mro__]:
            raise ValueError(
                f"this model is a {saved_class} (config.auto_map), so {type(self).__name__} cannot load it"
            )
        super().__init__(config)

    @classmethod
    def from_pretrained(cls, *args: Any, **kwargs: Any) -> Any:
        """Load with `use_kernels=False` by default. On a GPU, transformers would download kernels and fail offline."""
        return super().from_pretrained(*args, **{"use_kernels": False} | kwargs)

    @classmethod
    def is_subclass(cls) -> bool:
        """Return whether `cls` is a user-defined subclass of LMEDR or RoRePo."""
        return HubModel not in cls.__bases__

    @property
    def can_sample_candidates(self) -> bool:
        """Whether the model has a method that samples many candidates faster than `generate()`."""
        return False

    def create_incremental_encoder(self, cache: PrefixCache) -> Any:
        """Return an encoder that reuses the states in `cache`, or `None` if every context must be encoded in full."""
        return None

    @property
    def generation_field_names(self) -> list[str]:
        """The names of the config fields that affect `generate()` but no likelihood."""
        return []

    @property
    def ppl_bound(self) -> str | None:
        """The name of the bound in `reply_nll`, or `None` if it is the exact negative log-likelihood."""
        return None

    def save_pretrained(self, save_directory: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        """Save a directory that `AutoModel`, `AutoModelForSeq2SeqLM` and `pipeline` can load."""
        self.update_config_metadata()
        super().save_pretrained(save_directory, *args, **kwargs)
        for path in find_source_files(
            PersonaChatPipeline
        ):  # transformers copies only the model's and the config's source.
            shutil.copyfile(path, Path(save_directory, path.name))
        copy_config_permissions(Path(save_directory))

    def update_config_metadata(self) -> None:
        """Set `custom_pipelines`, `auto_map` and `format_version` in the config, before it is saved."""
        config = self.config
        pipeline_entry = {"impl": get_class_reference(PersonaChatPipeline), "pt": ["AutoModelForSeq2SeqLM"]}
        config.custom_pipelines = {"persona-chat": pipeline_entry}
        config.auto_map = dict.fromkeys(["AutoModel", "AutoModelForSeq2SeqLM"], get_class_reference(type(self)))
        config.format_version = config.latest_format_version


def validate_decoder_inputs(labels: Tensor | None, decoder_input_ids: Tensor | None) -> None:
    """Raise `ValueError` unless exactly one of `labels` and `decoder_input_ids` is given."""
    if labels is not None and decoder_input_ids is not None:
        raise ValueError("pass `labels` without `decoder_input_ids`; the model builds its decoder input from them")
    if labels is None and decoder_input_ids is None:
        raise ValueError(
            "pass `labels` or `decoder_input_ids`; Trainer removes `labels` unless label_smoothing_factor is 0"
        )


def copy_config_permissions(directory: Path) -> None:
    """Copy the mode of `config.json` to the weight files, which safetensors makes readable only by their owner."""
    for path in directory.glob("*.safetensors"):
        shutil.copymode(directory / "config.json", path)


def get_class_reference(cls: type) -> str:
    """Return the name of `cls` in `auto_map`, such as `modeling_lmedr.LmedrForConditionalGeneration`."""
    module_name = cls.__module__.rpartition(".")[2]
    return f"{module_name}.{cls.__name__}"


def find_source_files(cls: type) -> set[Path]:
    """Return the file that defines `cls`, and the sibling files that it imports, directly or transitively."""
    path = inspect.getfile(cls)
    return {Path(name) for name in [path, *get_relative_import_files(path)]}


def compute_entropy(weights: Tensor) -> Tensor:
    return -(weights * weights.clamp(min=1e-12).log()).sum(-1)  # The clamp keeps the gradient finite at 0.


def compute_mutual_information(weights: Tensor) -> Tensor:
    """Compute the mutual information of input and slot, in nats, from `(inputs, slots)` weights.

    It is 0 if every input has the same weights, whatever their distribution: the latent is then a constant.
    """
    return compute_entropy(weights.mean(0)) - compute_entropy(weights).mean()


def compute_slot_usage(weights: Tensor) -> dict[str, float]:
    """Return `slots_used`, the perplexity of the mean of `weights`, and `information`, their mutual information."""
    return {
        "slots_used": compute_entropy(weights.mean(0)).exp().item(),
        "information": max(0.0, compute_mutual_information(weights).item()),
    }
