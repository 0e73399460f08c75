"""The configuration of a RoRePo model (Gan et al., 2021)."""

from typing import Any, ClassVar

from transformers import PreTrainedConfig

from .configuration_utils import setting, validate_settings


class RorepoConfig(PreTrainedConfig):
    """RoRePo's config, with the paper's defaults where it states them. Each `setting` is also a flag of `lmedr train`.

    Args:
        embedding_size: The size of a word embedding, which equals BERT's hidden size.
        speaker_token_ids: The ids of `<user0>` and `<user1>`, one of which starts each utterance.
        format_version: The version of the saved directory's format.
    """

    model_type = "rorepo"
    latest_format_version: ClassVar[int] = 7
    use_choice_head: ClassVar[bool] = False

    hidden_size: int = setting(512, "The hidden size of every GRU and of self-attention.", minimum=1, fixed=True)
    num_hidden_layers: int = setting(3, "The number of self-attention layers (Fig. 3).", minimum=1, fixed=True)
    num_attention_heads: int = setting(8, "The number of self-attention heads (Fig. 2).", minimum=1, fixed=True)
    max_relative_position: int = setting(
        8, "The distance at which relative positions are clipped.", minimum=0, fixed=True
    )
    latent_size: int = setting(100, "The dimension of the latent variable.", minimum=1, fixed=True)
    common_pieces: int | None = setting(
        None,
        "Use a two-level softmax: one over this many frequent wordpieces plus a class for the rest, and a second "
        "within that class. It trains faster than the paper's single softmax.",
        minimum=1,
        fixed=True,
    )
    posterior_layers: int | None = setting(
        None,
        "The number of self-attention layers over the reply. By default it is num_hidden_layers.",
        minimum=1,
        fixed=True,
    )
    normalize_output: bool = setting(
        False, "Whether the decoder's state is layer-normalized before the output layer.", fixed=True
    )

    use_relative_positions: bool = setting(True, "Whether self-attention is relation-aware (RSA).", fixed=True)
    use_role_embedding: bool = setting(True, "Whether the model has the role embedding (RE).", fixed=True)
    use_latent: bool = setting(True, "Whether the model has the latent variable (LV).", fixed=True)
    use_bert_embeddings: bool = setting(True, "Whether to initialize word embeddings from BERT (BE).", fixed=True)

    dropout: float = setting(0.3, "The dropout probability of each sublayer's output.", minimum=0, below=1)
    kl_annealing_batches: int = setting(
        10_000, "The number of training batches over which the KL weight rises from 0 to 1.", minimum=0
    )
    latent_temperature: float = setting(
        1.0, "The scale of the prior's standard deviation in generation. 0 uses the prior's mean.", minimum=0
    )
    guidance: float = setting(
        0.0,
        "In generation, subtract this fraction of each token's unconditional log-probability, which makes replies "
        "less generic. The model learns the unconditional distribution through --context_dropout.",
        minimum=0,
        below=1,
    )

    vocab_size: int = 30524
    embedding_size: int = 768
    speaker_token_ids: list[int] | tuple[int, ...] = (30522, 30523)
    pad_token_id: int = 0
    decoder_start_token_id: int = 101
    eos_token_id: int = 102
    is_encoder_decoder: bool = True
    use_cache: bool = True
    format_version: int = 1

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.speaker_token_ids = list(self.speaker_token_ids)
        if self.format_version > self.latest_format_version:
            raise ValueError(f"this model is saved in format {self.format_version}; upgrade lmedr to open it")
        validate_settings(self)
        if self.num_attention_heads > self.hidden_size:
            raise ValueError(
                f"num_attention_heads must be at most hidden_size ({self.hidden_size}), not {self.num_attention_heads}"
            )
        if self.common_pieces is not None and self.common_pieces >= self.vocab_size:
            raise ValueError(f"common_pieces must be from 1 to {self.vocab_size - 1}, not {self.common_pieces}")


RorepoConfig.register_for_auto_class()
