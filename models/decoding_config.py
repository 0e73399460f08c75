"""The decoding settings saved with a model. They are fields of its config, and therefore flags of `lmedr train`."""

from dataclasses import dataclass, fields

from transformers import PreTrainedConfig

from .configuration_utils import setting

DECODING_STRATEGIES = ("beam", "rerank")
DEFAULT_RETRIEVED_FACTS = 4


@dataclass(kw_only=True)
class DecodingConfig:
    decoding: str | None = setting(
        None,
        "The decoding strategy. If unset, the pipeline uses beam, and chat and interviews use rerank.",
        choices=DECODING_STRATEGIES,
    )
    use_recall: bool = setting(False, "Whether to retrieve only the facts and old exchanges relevant to each reply.")
    recall_model: str = setting("sentence-transformers/all-MiniLM-L6-v2", "The sentence encoder for retrieval.")
    num_recalled_facts: int = setting(DEFAULT_RETRIEVED_FACTS, "The number of facts to retrieve.", minimum=1)
    num_candidates: int = setting(8, "The number of candidates that rerank samples.", minimum=1)
    reply_temperature: float = setting(0.7, "The sampling temperature of rerank.", minimum=0.01)
    score_weight: float = setting(
        0.05,
        "In rerank, the weight of the choice head and the contradiction classifier, relative to the MBR utility.",
        minimum=0,
    )
    pmi_weight: float = setting(
        0.0,
        "In ranking given candidates, the weight of each one's pointwise mutual information with the context.",
        minimum=0,
    )
    consistency_weight: float = setting(
        1.0,
        "The weight of the log-probability that a reply is no contradiction, relative to the choice score.",
        minimum=0,
    )
    repeats_allowed: int = setting(
        0,
        "The maximum number of repetitions of a reply, if most sampled candidates repeat an earlier reply.",
        minimum=0,
    )
    persona: str | None = setting(None, "The default persona, one fact per line.", has_flag=False)
    greeting: str | None = setting(None, "The default persona's first message in a chat.", has_flag=False)

    @property
    def chat_decoding(self) -> str:
        return self.decoding or "rerank"

    @classmethod
    def from_model_config(cls, config: PreTrainedConfig) -> "DecodingConfig":
        """Read the settings from a model's `config`. Fields that it lacks, as RoRePo's does, get their defaults."""
        return cls(**{field.name: getattr(config, field.name) for field in fields(cls) if hasattr(config, field.name)})
