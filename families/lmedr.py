"""The LMEDR model family."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import BartForConditionalGeneration

from ..corpora.encoded import EncodedTurns
from ..errors import InputError
from ..evaluate_scripts.reports import memory_plots
from ..model_cards.writer import CardText
from ..models.configuration_lmedr import LmedrConfig
from ..models.configuration_utils import setting
from ..models.modeling_lmedr import LmedrForConditionalGeneration
from ..models.modeling_utils import HubModel
from ..models.tokenization import LmedrTokenizer
from ..runtime.adapters import get_checkpoint_key
from ..runtime.inference import InferenceRunner
from ..runtime.loading import load_config_dict, translate_load_errors
from .family import BatchOrder, Family, InitializationArguments, Variant
from .memory_inspection import inspect_memories

PAPER_CITATION = (
    'Chen et al. 2023, "Learning to Memorize Entailment and Discourse Relations for Persona-Consistent Dialogues"'
)


@dataclass
class LmedrInitializationOptions:
    bow_from_frequencies: bool = setting(False, "Whether to initialize the BOW head's bias to log token frequencies.")


class LmedrFamily(Family):
    name = "lmedr"
    title = "LMEDR"
    backbone = "bart"
    model_class = LmedrForConditionalGeneration
    tokenizer_class = LmedrTokenizer
    initialization_options_class = LmedrInitializationOptions
    dialogue_stage_name = "Stage 2"
    variants = {  # Tables 6 and 7.
        "bart": Variant("BART", {"use_entailment_memory": False, "use_discourse_memory": False}),
        "without_erm": Variant("w/o ERM", {"use_entailment_memory": False}),
        "without_ddm": Variant("w/o DDM", {"use_discourse_memory": False}),
        "without_oc": Variant("w/o OC", {"use_orthogonality": False}),
        "full": Variant("LMEDR"),
    }

    def initialize_model(self, arguments: InitializationArguments) -> tuple[HubModel, LmedrTokenizer]:
        config_fields = arguments.settings
        if arguments.is_adapter:  # A new vocabulary-sized matrix would dominate the size of an adapter.
            config_fields = {"bow_through_embedding": True} | config_fields
            if not config_fields["bow_through_embedding"]:
                raise InputError("a new adapter requires bow_through_embedding=true; drop --bow_through_embedding")
        with translate_load_errors(arguments.backbone):
            tokenizer = LmedrTokenizer.from_bart(arguments.backbone, arguments.style, arguments.max_history)
            if load_config_dict(arguments.backbone).get("decoder_start_token_id") == tokenizer.response_token_id:
                raise InputError(
                    f"{arguments.backbone} is the authors' checkpoint, whose memories BART lacks; run `lmedr convert`"
                )
            model = arguments.model_class.from_bart(arguments.backbone, tokenizer, **config_fields)
        if LmedrInitializationOptions(**arguments.options).bow_from_frequencies and model.bow_head is not None:
            turns = EncodedTurns(arguments.turns, tokenizer)
            smoothed_counts = torch.tensor(turns.count_reply_tokens(model.config.vocab_size)) + 0.1  # (vocab_size,)
            model.bow_head.bias.data = (smoothed_counts / smoothed_counts.sum()).log()
        return model, tokenizer

    def has_stage_1(self, config_fields: dict[str, Any]) -> bool:
        return config_fields.get("use_entailment_memory", LmedrConfig.use_entailment_memory)

    def get_batch_order(self, config_fields: dict[str, Any]) -> BatchOrder:
        return "windows" if config_fields.get("one_pass_encoder") else "turns"

    def get_new_parameter_names(self, model: HubModel) -> set[str]:
        with torch.device("meta"):
            bart_state = BartForConditionalGeneration(model.config).state_dict()
        names = [name for name, _ in model.named_parameters() if ".lora_" not in name]
        return {name for name in names if get_checkpoint_key(name) not in bart_state}

    def inspect_model(self, runner: InferenceRunner, turns: EncodedTurns, seed: int) -> dict[str, Any]:
        return inspect_memories(runner, turns, seed)

    def save_plots(self, report: dict[str, Any], directory: Path) -> list[Path]:
        return memory_plots.save_memory_plots(report, directory)

    def get_card_text(self, config: LmedrConfig) -> CardText:
        has_memory = config.use_entailment_memory or config.use_discourse_memory
        architecture = "LMEDR" if has_memory else "BART without the memories of LMEDR"
        summary = f"A dialogue model that answers in the character of a persona: {architecture} ({PAPER_CITATION})"
        return CardText(summary, base_model_phrase="initialized from", tag="persona", has_persona=True)
