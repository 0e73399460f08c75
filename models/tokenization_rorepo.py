"""RoRePo's tokenizer and input format."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from torch import Tensor
from transformers import BertTokenizer

from .text_style import join_contractions
from .tokenization_utils import DialogueTokenizer, EncodedHistory, TokenIds

SPEAKER_TOKENS = ["<user0>", "<user1>"]
DEFAULT_TEXT_STYLE = {"lowercase": True, "spaced_punctuation": True}  # The style of decoded BERT wordpieces.

# The first speaker is <user0>, and a persona is the assistant's first utterance.
# A bracket that could start a special token is escaped with a space, so that it is encoded as text.
CHAT_TEMPLATE = """\
{%- macro plain(text) -%}{{- text | trim | replace("<user", "< user") | replace("[", "[ ") -}}{%- endmacro -%}
{%- set persona = messages | selectattr("role", "eq", "system") | map(attribute="content") | join(" ") | trim -%}
{%- set spoken = messages | rejectattr("role", "eq", "system") | list -%}
{%- set first = opener | default("assistant" if persona or not spoken else spoken[0].role) -%}
{%- if persona -%}{{- "<user0> " ~ plain(persona) ~ " [SEP] " -}}{%- endif -%}
{%- for message in spoken -%}
    {{- ("<user0> " if message.role == first else "<user1> ") ~ plain(message.content) ~ " [SEP] " -}}
{%- endfor -%}
{{- "<user0>" if first == "assistant" else "<user1>" -}}"""


class RorepoTokenizer(DialogueTokenizer, BertTokenizer):
    """BERT's wordpiece tokenizer with two speaker tokens.

    An input is a sequence of utterances, each between its speaker token and `[SEP]`, followed by the responder's token.
    Utterances, like replies, are truncated to `max_reply_length` tokens.
    """

    token_name = "word piece"
    model_input_names = ["input_ids", "attention_mask"]

    def __init__(
        self,
        text_style: Mapping[str, bool] | None = None,
        max_history: int = 7,
        max_reply_length: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(text_style or DEFAULT_TEXT_STYLE, max_history, max_reply_length, **kwargs)
        self.add_special_tokens({"eos_token": self.sep_token, "extra_special_tokens": SPEAKER_TOKENS})
        self.chat_template: str = self.chat_template or CHAT_TEMPLATE
        self.speaker_ids = self.convert_tokens_to_ids(SPEAKER_TOKENS)

    @classmethod
    def from_bert(cls, name_or_path: str, max_history: int = 7) -> "RorepoTokenizer":
        """Create the tokenizer for a new model from the vocabulary of the BERT checkpoint `name_or_path`."""
        return cls.from_pretrained(name_or_path, max_history=max_history, model_max_length=2048)

    @property
    def length_limit_description(self) -> str:
        return f"{self.max_reply_length} tokens per utterance and {self.model_max_length} in total"

    @property
    def persona_token_budget(self) -> int:
        return self.max_reply_length - 1

    def is_truncated(self, persona: Sequence[TokenIds], history: EncodedHistory) -> bool:
        """Return whether `build_input` drops tokens because of `max_reply_length` or `model_max_length`."""
        full_length = sum(map(len, persona)) + sum(
            len(token_ids) for _, token_ids in history[1 - 2 * self.max_history :]
        )
        persona_ids, kept_history, _ = self._truncate_dialogue(persona, history)
        return len(persona_ids) + sum(len(token_ids) for _, token_ids in kept_history) < full_length

    def decode_replies(self, sequences: Tensor | Sequence[TokenIds]) -> list[str]:
        """Decode the output of `generate()` to text in the model's style."""
        texts = self.decode_sequences(sequences)
        # The decoder attaches some punctuation to the previous word, and leaves `##` on a reply's first wordpiece.
        return [join_contractions(self.style.normalize_text(re.sub("^##", "", text))) for text in texts]

    def _truncate_dialogue(
        self, persona: Sequence[TokenIds], history: EncodedHistory, max_length: int | None = None
    ) -> tuple[TokenIds, EncodedHistory, str]:
        """Return the persona as one utterance, the newest utterances that fit, and the role of the first speaker."""
        opener = "assistant" if any(persona) or not history else history[0][0]
        token_budget = (max_length or self.model_max_length) - 1  # Minus the responder's token.
        utterance_budget = token_budget // 2 if any(persona) else token_budget
        max_utterance_length = min(self.max_reply_length - 1, utterance_budget - 2)  # Minus speaker and `[SEP]`.
        persona_ids = [token for sentence in persona for token in sentence][:max_utterance_length]
        if persona_ids:
            token_budget -= len(persona_ids) + 2
        reversed_history = []
        for role, token_ids in reversed(history[1 - 2 * self.max_history :]):
            token_budget -= len(token_ids[:max_utterance_length]) + 2
            if token_budget < 0:
                break
            reversed_history.append((role, token_ids[:max_utterance_length]))
        return persona_ids, reversed_history[::-1], opener

    def _build_input_ids(self, persona_ids: TokenIds, history: EncodedHistory, opener: str) -> TokenIds:
        def get_speaker_id(role: str) -> int:
            return self.speaker_ids[0 if role == opener else 1]

        utterances = [("assistant", persona_ids), *history] if persona_ids else history
        token_ids = []
        for role, utterance in utterances:
            token_ids += [get_speaker_id(role), *utterance, self.eos_token_id]
        return [*token_ids, get_speaker_id("assistant")]

    def _render_input(self, persona_ids: TokenIds, history: EncodedHistory, opener: str, **kwargs: Any) -> str:
        messages = [
            {"role": role, "content": self.decode(token_ids)} for role, token_ids in [("system", persona_ids), *history]
        ]
        return self._render_template(messages, opener=opener, **kwargs)


RorepoTokenizer.register_for_auto_class()
