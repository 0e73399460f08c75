"""The configuration of an LMEDR model (Chen et al., 2023). Equation numbers are the paper's."""

from typing import Any, ClassVar

from transformers import BartConfig

from .configuration_utils import setting, validate_settings
from .decoding_config import DecodingConfig


class LmedrConfig(BartConfig, DecodingConfig):
    """BART's fields, LMEDR's, and the decoding fields. Each `setting` is also a flag of `lmedr train`.

    A loss called `name` is weighted by the field `name_weight`, or by 1 if there is none.

    Args:
        query_token_id: The id of `<query>`. The persona is everything before the first one.
        format_version: The format of the directory that this config was loaded from. Saving sets it to
            `latest_format_version`, and a higher value is rejected.
    """

    model_type = "lmedr"
    latest_format_version: ClassVar[int] = 8

    use_entailment_memory: bool = setting(
        True, "Whether the model has the entailment memory M, and with it stage 1.", fixed=True
    )
    use_discourse_memory: bool = setting(True, "Whether the model has the discourse memory N.", fixed=True)
    entailment_slots: int = setting(10, "The number of slots in M (Eq. 3).", minimum=1, fixed=True)
    discourse_slots: int = setting(10, "The number of slots in N (Eq. 10).", minimum=1, fixed=True)
    memory_init_std: float = setting(0.05, "The standard deviation of a memory's initial slots.", minimum=0, fixed=True)
    memory_input: str = setting(
        "latent",
        "The input of the memories: the state of <latent>, as in the paper, or the normalized mean state of the "
        "persona for M and of the last query for N.",
        choices=["latent", "mean"],
        fixed=True,
    )
    latent_everywhere: bool = setting(
        False, "Whether the latents are added at every decoder position. Eq. 14 adds them at the first.", fixed=True
    )
    use_choice_head: bool = setting(True, "Whether the model has a head that ranks replies (Eq. 17).", fixed=True)
    head_type: str = setting(
        "linear",
        "Linear heads, as in Eqs. 4, 9 and 17, or the authors' dense, tanh and linear layers.",
        choices=["linear", "mlp"],
        fixed=True,
    )
    reply_starts_with_bos: bool = setting(
        True,
        "Whether the decoder's prefix is <response><s>, or <response> alone as in the authors' code.",
        fixed=True,
    )
    one_pass_encoder: bool = setting(
        False,
        "Whether the persona attends only to itself, and each utterance to no later one. One encoder pass then "
        "encodes all the turns of a dialogue.",
        fixed=True,
    )
    mark_last_query: bool = setting(
        False,
        "Whether the last query has a token type of its own. In one pass, it is a branch of the history.",
        fixed=True,
    )
    bow_through_embedding: bool = setting(
        False,
        "Whether the bag-of-words head's output matrix is tied to the shared embedding.",
        fixed=True,
    )
    use_check_head: bool = setting(
        False,
        "Whether the model has a contradiction head, which stage 1 trains with neutral and contradicting pairs too.",
        fixed=True,
    )

    use_orthogonality: bool = setting(True, "Whether Eq. 12 is a loss. It requires both memories.")
    pool_wrong_replies: bool = setting(
        False, "Whether the choice loss contrasts each reference with the distractors of all turns in its batch."
    )
    lm_weight: float = setting(1.0, "The weight of the language-model loss in Eq. 19.", minimum=0)
    bow_weight: float = setting(1.0, "The weight of the bag-of-words loss.", minimum=0)
    choice_weight: float = setting(1.0, "The weight of the choice loss.", minimum=0)
    check_weight: float = setting(1.0, "The weight of the contradiction loss.", minimum=0)
    orthogonality_weight: float = setting(1.0, "The weight of the orthogonality loss.", minimum=0)
    information_weight: float = setting(
        0.0, "The weight of a loss, not in the paper, on the mutual information of inputs and slots.", minimum=0
    )
    information_target: float = setting(
        1.0, "The mutual information per memory and batch, in nats, at which that loss reaches 0.", minimum=0
    )

    dropout: float = setting(0.1, "The dropout rate of each sublayer's output.", minimum=0, below=1)
    attention_dropout: float = setting(0.0, "The dropout rate of attention weights.", minimum=0, below=1)
    activation_dropout: float = setting(0.0, "The dropout rate inside feed-forward layers.", minimum=0, below=1)

    query_token_id: int = None  # type: ignore[assignment]  # A BART checkpoint's config has none.
    format_version: int = 1

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.format_version > self.latest_format_version:
            raise ValueError(
                f"this model has format_version {self.format_version}, but the latest supported is "
                f"{self.latest_format_version}; upgrade lmedr to load it"
            )
        validate_settings(self)
        if self.use_check_head and not (self.use_entailment_memory and self.use_choice_head):
            raise ValueError("use_check_head=True requires use_entailment_memory=True and use_choice_head=True")

    @property
    def reply_prefix(self) -> list[int]:
        """The decoder's input ids before the first token of a reply."""
        if self.reply_starts_with_bos:
            return [self.decoder_start_token_id, self.bos_token_id]
        return [self.decoder_start_token_id]


LmedrConfig.register_for_auto_class()
