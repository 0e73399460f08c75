"""The interface between shared code and a model architecture."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import torch
from transformers import PreTrainedConfig

from ..corpora import Turn
from ..corpora.encoded import EncodedTurns
from ..model_cards.writer import CardText
from ..models.modeling_utils import HubModel
from ..models.text_style import TextStyle
from ..models.tokenization_utils import DialogueTokenizer
from ..runtime.inference import InferenceRunner

BatchOrder = Literal["turns", "dialogues", "windows"]


@dataclass(frozen=True)
class Variant:
    """A row of a paper's ablation table: its title, and the config fields that define it."""

    title: str
    settings: dict[str, bool] = field(default_factory=dict)


@dataclass
class InitializationArguments:
    """The arguments that initialize a new model.

    Args:
        backbone: The directory or Hub name of the pretrained model.
        settings: The config fields that the user set.
        options: The fields of the family's `initialization_options_class` that the user set.
        is_adapter: Whether the model will be trained as an adapter.
        turns, style: The training turns, and their casing and punctuation style.
    """

    backbone: str
    model_class: type[HubModel]
    settings: dict[str, Any]
    options: dict[str, Any]
    max_history: int
    is_adapter: bool
    turns: Sequence[Turn]
    style: TextStyle
    device: torch.device


class Family(ABC):
    """A model architecture, with its initialization, training, inspection and model card.

    Attributes:
        name: The `model_type` of its config.
        backbone: The `model_type` of the checkpoints that a new model is initialized from.
        variants: The rows of its ablation table by `--variant`, with the baseline first and `full` last.
        initialization_options_class: A dataclass of the `setting`s that affect initialization and are not saved in
            the config.
        unsupported_flags: The data and Trainer flags that do not apply to it.
        dialogue_stage_name: The model card's name for training on dialogues.
    """

    name: ClassVar[str]
    title: ClassVar[str]
    backbone: ClassVar[str]
    model_class: ClassVar[type[HubModel]]
    tokenizer_class: ClassVar[type[DialogueTokenizer]]
    variants: ClassVar[dict[str, Variant]]
    initialization_options_class: ClassVar[type]
    unsupported_flags: ClassVar[tuple[str, ...]] = ()
    dialogue_stage_name: ClassVar[str] = "Training"

    @abstractmethod
    def initialize_model(self, arguments: InitializationArguments) -> tuple[HubModel, DialogueTokenizer]:
        """Initialize a model and its tokenizer from `arguments.backbone`."""

    @abstractmethod
    def has_stage_1(self, config_fields: dict[str, Any]) -> bool:
        """Return whether a model with `config_fields` also trains on entailment pairs."""

    @abstractmethod
    def get_batch_order(self, config_fields: dict[str, Any]) -> BatchOrder:
        """Return the unit that training shuffles, so that turns that share computation are in the same batch."""

    @abstractmethod
    def get_new_parameter_names(self, model: HubModel) -> set[str]:
        """Return the names of the parameters that the backbone lacks, which `--new_learning_rate` applies to."""

    @abstractmethod
    def inspect_model(self, runner: InferenceRunner, turns: EncodedTurns, seed: int) -> dict[str, Any]:
        """Compute the JSON-serializable report of `lmedr inspect`."""

    @abstractmethod
    def save_plots(self, report: dict[str, Any], directory: Path) -> list[Path]:
        """Save plots of `report` to `directory`, and return their paths."""

    @abstractmethod
    def get_card_text(self, config: PreTrainedConfig) -> CardText:
        """Return the family-specific text of the model card."""
