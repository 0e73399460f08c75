"""The RoRePo model family."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModel

from ..corpora.encoded import EncodedTurns
from ..errors import InputError
from ..model_cards.writer import CardText
from ..models.configuration_rorepo import RorepoConfig
from ..models.configuration_utils import setting
from ..models.modeling_rorepo import RorepoForConditionalGeneration
from ..models.modeling_utils import HubModel
from ..models.tokenization_rorepo import RorepoTokenizer
from ..runtime.inference import InferenceRunner
from ..runtime.loading import load_config_dict, translate_load_errors
from .attention_maps import compute_attention_maps, save_attention_plots
from .family import BatchOrder, Family, InitializationArguments, Variant
from .word_vectors import compute_word_vectors, project_principal_components, select_covering_utterances

logger = logging.getLogger(__name__)

BASELINE_SETTINGS = dict.fromkeys(
    ["use_role_embedding", "use_relative_positions", "use_latent", "use_bert_embeddings"], False
)


@dataclass
class RorepoInitializationOptions:
    bert_occurrences: int | None = setting(
        None,
        "Run BERT on just enough utterances to see each wordpiece this often. By default it runs on all.",
        minimum=1,
    )
    output_from_bert: bool = setting(False, "Whether to initialize the output layer from BERT's word vectors too.")


class RorepoFamily(Family):
    name = "rorepo"
    title = "RoRePo"
    backbone = "bert"
    model_class = RorepoForConditionalGeneration
    tokenizer_class = RorepoTokenizer
    initialization_options_class = RorepoInitializationOptions
    unsupported_flags = (
        "nli_file",
        "max_nli_pairs",
        "persona_file",
        "recall_in_training",
        "new_learning_rate",
        "distractors_from_batch",
        "mix_stages",
        "lora_rank",
        "keep_adapter",
        "gradient_checkpointing",
        "activation_checkpointing",
    )
    variants = {  # The paper's ablations add one component at a time to its base model.
        "base": Variant("base", BASELINE_SETTINGS),
        "with_re": Variant("base + RE", BASELINE_SETTINGS | {"use_role_embedding": True}),
        "with_rsa": Variant("base + RSA", BASELINE_SETTINGS | {"use_relative_positions": True}),
        "with_lv": Variant("base + LV", BASELINE_SETTINGS | {"use_latent": True}),
        "with_be": Variant("base + BE", BASELINE_SETTINGS | {"use_bert_embeddings": True}),
        "full": Variant("RoRePo"),
    }

    def initialize_model(self, arguments: InitializationArguments) -> tuple[HubModel, RorepoTokenizer]:
        with translate_load_errors(arguments.backbone):
            tokenizer = RorepoTokenizer.from_bert(arguments.backbone, arguments.max_history)
        embedding_size = load_config_dict(arguments.backbone)["hidden_size"]
        try:
            model = arguments.model_class.for_tokenizer(tokenizer, embedding_size=embedding_size, **arguments.settings)
        except ValueError as error:
            raise InputError(str(error)) from None
        turns = EncodedTurns(arguments.turns, tokenizer)
        token_counts = torch.tensor(turns.count_reply_tokens(len(tokenizer)))
        model.vocabulary.init_from_counts(token_counts)
        if model.config.use_bert_embeddings:
            options = RorepoInitializationOptions(**arguments.options)
            vectors = self._compute_bert_vectors(
                arguments.backbone, turns, tokenizer, options.bert_occurrences, arguments.device
            )
            embeddings = model.get_input_embeddings().weight.data  # (vocab_size, embedding_size)
            embeddings.normal_(std=vectors.std(0).mean().item())  # For the speaker tokens, at the scale of the others.
            embeddings[: len(vectors)] = vectors
            if options.output_from_bert:
                components = project_principal_components(embeddings, token_counts > 0, model.config.hidden_size)
                model.vocabulary.init_from_embeddings(components)
        return model, tokenizer

    def _compute_bert_vectors(
        self,
        bert_name: str,
        turns: EncodedTurns,
        tokenizer: RorepoTokenizer,
        min_occurrences: int | None,
        device: torch.device,
    ) -> torch.Tensor:
        """Compute word vectors from the sentences of `turns`, or from a subset if `min_occurrences` is set."""
        with translate_load_errors(bert_name), torch.random.fork_rng(devices=[]):
            bert = AutoModel.from_pretrained(bert_name, add_pooling_layer=False, dtype=torch.float32, use_kernels=False)
        sentences = [table[text] for table in (turns.facts, turns.sentences) for text in table.sentence_indices]
        subset = select_covering_utterances(sentences, min_occurrences) if min_occurrences else sentences
        logger.info("computing word vectors with BERT on %d of %d sentences", len(subset), len(sentences))
        return compute_word_vectors(bert.to(device), tokenizer, subset)

    def has_stage_1(self, config_fields: dict[str, Any]) -> bool:
        return False

    def get_batch_order(self, config_fields: dict[str, Any]) -> BatchOrder:
        return "dialogues"  # An utterance is encoded once for all turns of a batch.

    def get_new_parameter_names(self, model: HubModel) -> set[str]:
        return set(dict(model.named_parameters()))

    def inspect_model(self, runner: InferenceRunner, turns: EncodedTurns, seed: int) -> dict[str, Any]:
        return compute_attention_maps(runner, turns)

    def save_plots(self, report: dict[str, Any], directory: Path) -> list[Path]:
        return save_attention_plots(report, directory)

    def get_card_text(self, config: RorepoConfig) -> CardText:
        summary = (
            "A dialogue model whose replies fit the speaker's role: RoRePo (Gan et al. 2021, doi 10.3233/JIFS-202641), "
            "as the lmedr package interprets that paper,"
        )
        return CardText(summary, base_model_phrase="using the vocabulary of", tag="rorepo", has_persona=False)
