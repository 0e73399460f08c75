"""LMEDR's tokenizer and input format (Eqs. 2 and 8)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

from torch import Tensor
from transformers import AutoConfig, BartTokenizer

from .text_style import TextStyle
from .tokenization_utils import SILENCE, DialogueTokenizer, EncodedHistory, TokenIds

DIALOGUE_SPECIAL_TOKENS = [
    "<query>",
    "<response>",
    "<latent>",
    "<persona>",
]  # In the order of the authors' checkpoints.

# Special tokens in a message are escaped with a space after `<`, so that they are encoded as text.
CHAT_TEMPLATE = """\
{%- macro sentence(text) -%}
    {%- set escaped = namespace(text=text | trim) -%}
    {%- for name in ["s", "/s", "pad", "unk", "mask", "query", "response", "latent", "persona"] -%}
        {%- set escaped.text = escaped.text | replace("<" ~ name ~ ">", "< " ~ name ~ ">") -%}
    {%- endfor -%}
    {{- " " ~ escaped.text ~ "</s>" -}}
{%- endmacro -%}
{{- "<latent><persona>" -}}
{%- for message in messages if message.role == "system" -%}
    {%- for line in message.content.splitlines() if line | trim -%}{{- sentence(line) -}}{%- endfor -%}
{%- endfor -%}
{%- for message in messages if message.role != "system" -%}
    {{- ("<query>" if message.role == "user" else "<response>") ~ sentence(message.content) -}}
{%- endfor -%}"""


class LmedrTokenizer(DialogueTokenizer, BartTokenizer):
    """BART's tokenizer with LMEDR's four special tokens. `text_style` is the style of the training corpus."""

    token_name = "BPE token"

    def __init__(
        self,
        text_style: Mapping[str, bool] | None = None,
        max_history: int = 7,
        max_reply_length: int = 256,
        **kwargs: Any,
    ) -> None:
        super().__init__(text_style, max_history, max_reply_length, **kwargs)
        self.add_special_tokens({"extra_special_tokens": DIALOGUE_SPECIAL_TOKENS})
        self.chat_template: str = self.chat_template or CHAT_TEMPLATE
        token_ids = self.convert_tokens_to_ids(DIALOGUE_SPECIAL_TOKENS)
        self.query_token_id, self.response_token_id, self.latent_token_id, self.persona_token_id = token_ids
        self._silence_ids = self.encode_normalized([SILENCE])[0]

    @classmethod
    def from_bart(cls, name_or_path: str, style: TextStyle | None = None, max_history: int = 7) -> "LmedrTokenizer":
        """Create the tokenizer for a new model that is initialized from the BART checkpoint `name_or_path`."""
        max_positions = AutoConfig.from_pretrained(name_or_path).max_position_embeddings
        return cls.from_pretrained(
            name_or_path,
            text_style=asdict(style or TextStyle()),
            max_history=max_history,
            max_reply_length=min(256, max_positions - 1),
            model_max_length=max_positions,
        )

    @property
    def length_limit_description(self) -> str:
        return f"{self.model_max_length} tokens"

    @property
    def persona_token_budget(self) -> int:
        return self.model_max_length // 2

    @property
    def can_stream(self) -> bool:
        return self.style == TextStyle()

    def is_truncated(self, persona: Sequence[TokenIds], history: EncodedHistory) -> bool:
        """Return whether `build_input` drops tokens because of `model_max_length`."""
        # An upper bound on the length: each utterance with its role token, its EOS token and a `SILENCE` query.
        length_bound = 2 + count_persona_tokens(persona) + sum(len(token_ids) for _, token_ids in history)
        length_bound += (len(history) + 1) * (len(self._silence_ids) + 4)
        if length_bound <= self.model_max_length:
            return False
        return self._truncate_dialogue(persona, history) != self._truncate_dialogue(persona, history, length_bound)

    def build_premise(self, *sentences: TokenIds) -> TokenIds:
        """Build the input of Eq. 2. Multiple sentences are formatted like the facts of a persona."""
        token_ids = self._build_input_ids(sentences, [])
        if len(token_ids) <= self.model_max_length:
            return token_ids
        return [*token_ids[: self.model_max_length - 1], self.eos_token_id]

    def decode_replies(self, sequences: Tensor | Sequence[TokenIds]) -> list[str]:
        """Decode the output of `generate()` to text in the model's style."""
        texts = self.decode_sequences(sequences)
        return [" ".join(text.split()) for text in texts]

    def _truncate_dialogue(
        self, persona: Sequence[TokenIds], history: EncodedHistory, max_length: int | None = None
    ) -> tuple[list[TokenIds], EncodedHistory]:
        """Drop the oldest turns until the input fits, and only then truncate the persona and the latest query."""
        max_length = max_length or self.model_max_length
        token_budget = max_length - 2 - count_persona_tokens(persona)  # Minus `<latent><persona>`.
        kept_history: list[tuple[str, TokenIds]] = []
        for exchange in islice(self._iterate_exchanges_backward(history), self.max_history):
            token_budget -= sum(len(token_ids) + 2 for _, token_ids in exchange)  # Each has a role token and EOS.
            if token_budget < 0 and not kept_history:
                _, query = exchange[0]
                return self._truncate_persona_and_query(persona, query, max_length)
            if token_budget < 0:
                break
            kept_history = exchange + kept_history
        return list(persona), kept_history

    def _iterate_exchanges_backward(self, history: EncodedHistory) -> Iterator[list[tuple[str, TokenIds]]]:
        """Yield the latest query, then each earlier query with its reply. `SILENCE` replaces a missing query."""
        utterances = list(history)

        def pop_utterance(role: str) -> list[tuple[str, TokenIds]]:
            return [utterances.pop()] if utterances and utterances[-1][0] == role else []

        silence = [("user", self._silence_ids)]
        yield pop_utterance("user") or silence
        while utterances:
            reply = pop_utterance("assistant")
            yield (pop_utterance("user") or silence) + reply

    @staticmethod
    def _truncate_persona_and_query(
        persona: Sequence[TokenIds], query: TokenIds, max_length: int
    ) -> tuple[list[TokenIds], EncodedHistory]:
        """Keep the persona's start and the query's end. Each gets half the budget, plus the other's unused part."""
        token_budget = max_length - 4  # Minus `<latent><persona>`, `<query>` and the query's EOS.
        query_budget = max(token_budget // 2, token_budget - count_persona_tokens(persona))
        query = query[-query_budget:]
        token_budget -= len(query)
        kept_facts = []
        for sentence in persona:
            if token_budget < 2:
                break
            kept_facts.append(sentence[: token_budget - 1])
            token_budget -= len(kept_facts[-1]) + 1
        return kept_facts, [("user", query)]

    def _build_input_ids(self, persona: Sequence[TokenIds], history: EncodedHistory) -> TokenIds:
        token_ids = [self.latent_token_id, self.persona_token_id]
        for sentence in persona:
            token_ids += [*sentence, self.eos_token_id]
        for role, utterance in history:
            role_token_id = self.query_token_id if role == "user" else self.response_token_id
            token_ids += [role_token_id, *utterance, self.eos_token_id]
        return token_ids

    def _render_input(self, persona: Sequence[TokenIds], history: EncodedHistory, **kwargs: Any) -> str:
        segments = [*(("system", sentence) for sentence in persona), *history]
        texts = self.decode_replies([token_ids for _, token_ids in segments])
        messages = [{"role": role, "content": text} for (role, _), text in zip(segments, texts, strict=True)]
        return self._render_template(messages, **kwargs)


def count_persona_tokens(persona: Sequence[TokenIds]) -> int:
    """Count the tokens of `persona`, including the EOS token of each fact."""
    return sum(len(fact) + 1 for fact in persona)


LmedrTokenizer.register_for_auto_class()
