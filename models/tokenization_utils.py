"""Conversion of a persona and a history to token ids, shared by training, evaluation and chat."""

import inspect
import json
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

import torch
from transformers import BatchEncoding

from .text_style import TextStyle

if TYPE_CHECKING:
    from transformers import PreTrainedTokenizerFast as Tokenizer
else:
    Tokenizer = object

SILENCE = "__SILENCE__"  # ConvAI2's placeholder for an empty query.
IGNORE_INDEX = -100
MAX_MESSAGE_LENGTH = 100_000  # In characters, the same limit as for a corpus.
MAX_PERSONA_LENGTH = 2_000_000
MAX_MESSAGE_COUNT = 100_000

TokenIds = list[int]
EncodedHistory = Sequence[tuple[str, TokenIds]]  # Each utterance's role and tokens, oldest first.
Conversation = Sequence[Mapping[str, str]]  # Messages, each with a `role` and a `content`.


class DialogueTokenizer(Tokenizer):
    """The mixin of both models' tokenizers. It must precede the pretrained tokenizer among a class's bases.

    A subclass implements `length_limit_description`, `persona_token_budget`, `is_truncated` and `decode_replies`, and
    its input format: `_truncate_dialogue`, whose result `_build_input_ids` converts to token ids and `_render_input`
    to text.

    Args:
        text_style: The fields of the `TextStyle` to which all input is normalized.
        max_history: The maximum number of queries in an input, including the latest.
        max_reply_length: The maximum number of tokens of a reply that are trained on or scored, including EOS.
    """

    def __init__(
        self, text_style: Mapping[str, bool] | None, max_history: int, max_reply_length: int, **kwargs: Any
    ) -> None:
        if max_history < 1:
            raise ValueError(f"max_history includes the latest query, so it must be at least 1, not {max_history}")
        self.text_style = dict(text_style or {})
        self.max_history = max_history
        self.max_reply_length = max_reply_length
        super().__init__(
            text_style=self.text_style, max_history=max_history, max_reply_length=max_reply_length, **kwargs
        )

    def get_dialogue_settings(self) -> dict[str, Any]:
        """Return the `from_pretrained` arguments that this tokenizer adds to its pretrained base tokenizer."""
        names = ("text_style", "max_history", "max_reply_length", "model_max_length")
        return {name: getattr(self, name) for name in names}

    @property
    def style(self) -> TextStyle:
        return TextStyle(**self.text_style)

    @property
    def can_stream(self) -> bool:
        """Whether the words of a partial reply are final. Detokenization can change them after later tokens."""
        return False

    def encode_normalized(self, sentences: Sequence[str]) -> list[TokenIds]:
        """Encode sentences that are already in the model's style. Special tokens in them are encoded as text."""
        if not sentences:
            return []
        prefixed_sentences = [" " + sentence for sentence in sentences]
        return self(prefixed_sentences, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]

    def encode_sentences(self, sentences: Iterable[str], persona: bool = False) -> list[TokenIds]:
        style = self.style
        return self.encode_normalized([style.normalize_text(sentence, persona) for sentence in sentences])

    def is_single_token(self, word: str) -> bool:
        """Return whether `word` is common enough to be encoded as a single token."""
        return len(self.encode_normalized([word])[0]) == 1

    def is_persona_within_budget(self, messages: Conversation) -> bool:
        """Return whether the whole persona fits in `persona_token_budget`, which leaves space for a history."""
        return sum(map(len, self.encode_sentences(get_persona(messages), persona=True))) <= self.persona_token_budget

    def compute_fingerprint(self, persona: bool) -> str:
        """Serialize everything that determines the output of `encode_sentences`, for use as a cache key."""
        backend = json.loads(self.backend_tokenizer.to_str())
        style_source = inspect.getsource(inspect.getmodule(TextStyle) or TextStyle)
        steps = [backend.get(step) for step in ("model", "normalizer", "pre_tokenizer")]
        return json.dumps([*steps, self.text_style, style_source, persona])

    def build_input(self, persona: Sequence[TokenIds], history: EncodedHistory) -> TokenIds:
        """Build `input_ids` from encoded persona sentences and `(role, token_ids)` utterances, oldest first."""
        return self._build_input_ids(*self._truncate_dialogue(persona, history))

    def build_reply(self, reply_ids: TokenIds) -> TokenIds:
        """Build one row of `labels` or `distractor_ids`: truncate `reply_ids` and append EOS."""
        return [*reply_ids[: self.max_reply_length - 1], self.eos_token_id]

    def encode_turn(self, messages: Conversation, reply: str, distractors: Sequence[str] = ()) -> dict[str, Any]:
        """Encode one example for `collate` from a conversation, its reference reply and optional distractors."""
        labels, *distractor_ids = map(self.build_reply, self.encode_sentences([reply, *distractors]))
        return {
            "input_ids": self.build_input(*self.encode_messages(messages)),
            "labels": labels,
            "distractor_ids": distractor_ids,
        }

    def encode_conversations(self, conversations: Sequence[Conversation]) -> BatchEncoding:
        """Return the padded encoder input for the next reply in each conversation."""
        return self.collate(
            [{"input_ids": self.build_input(*self.encode_messages(messages))} for messages in conversations]
        )

    def collate(self, examples: Sequence[Mapping[str, Any]]) -> BatchEncoding:
        """Pad `examples` to the longest in the batch. This method can be a Trainer's `data_collator`."""
        batch = {"input_ids": _pad_rows([example["input_ids"] for example in examples], self.pad_token_id)}
        batch["attention_mask"] = (batch["input_ids"] != self.pad_token_id).long()
        if "nli_label" in examples[0]:
            batch["nli_targets"] = torch.tensor([example["nli_label"] for example in examples])
        if "labels" in examples[0]:
            batch["labels"] = _pad_rows([example["labels"] for example in examples], IGNORE_INDEX)
        distractors = [list(example.get("distractor_ids", ())) for example in examples]
        if distractor_count := max(map(len, distractors)):
            rows = []
            for turn_distractors in distractors:
                # An empty row marks an absent distractor.
                rows += turn_distractors + [[]] * (distractor_count - len(turn_distractors))
            batch["distractor_ids"] = _pad_rows(rows, IGNORE_INDEX).view(len(examples), distractor_count, -1)
        return BatchEncoding(batch)

    def pad(self, encoded_inputs: Any, *args: Any, **kwargs: Any) -> BatchEncoding:
        """Pad inputs, including `distractor_ids`, so that `DataCollatorForSeq2Seq` accepts `encode_turn` examples."""
        if not isinstance(encoded_inputs, list) or "distractor_ids" not in encoded_inputs[0]:
            return super().pad(encoded_inputs, *args, **kwargs)
        other_inputs = [{key: value for key, value in row.items() if key != "distractor_ids"} for row in encoded_inputs]
        batch = super().pad(other_inputs, *args, **kwargs)
        if (distractors := self.collate(encoded_inputs).get("distractor_ids")) is not None:
            batch["distractor_ids"] = distractors
        return batch

    def decode_sequences(self, sequences: torch.Tensor | Sequence[TokenIds]) -> list[str]:
        """Decode `sequences`, skipping special tokens and the -100 with which a Trainer pads its predictions."""
        rows = sequences.tolist() if hasattr(sequences, "tolist") else sequences
        token_ids = [[token for token in row if token != IGNORE_INDEX] for row in rows]
        return [self.decode(row, skip_special_tokens=True, clean_up_tokenization_spaces=False) for row in token_ids]

    def apply_chat_template(
        self,
        conversation: Conversation | Sequence[Conversation],
        *,
        tokenize: bool = True,
        padding: bool | str = False,
        max_length: int | None = None,
        return_tensors: str | None = None,
        return_dict: bool = True,
        **kwargs: Any,
    ) -> BatchEncoding | str | list[str]:
        """Build the encoder input for the next reply in a conversation, or in each of a list of conversations.

        The persona is the system message, one fact per line. The input is always truncated to `max_length` (default:
        `model_max_length`), and a batch of tensors is always padded. `tokenize=False` returns the same input as text.
        """
        for name in ("continue_final_message", "return_assistant_tokens_mask", "tools", "documents"):
            if kwargs.get(name):
                raise ValueError(f"{name} is not supported, because the chat template builds only the encoder input")
        is_batched = len(conversation) > 0 and not isinstance(conversation[0], Mapping)
        if max_length is not None and max_length < 8:
            raise ValueError(f"max_length must be at least 8, not {max_length}")
        conversations = cast(Sequence[Conversation], conversation if is_batched else [conversation])
        truncated_dialogues = [
            self._truncate_dialogue(*self.encode_messages(messages), max_length) for messages in conversations
        ]
        if not tokenize:
            texts = [self._render_input(*parts, **kwargs) for parts in truncated_dialogues]
            return texts if is_batched else texts[0]
        encoded = self.pad(
            {"input_ids": [self._build_input_ids(*parts) for parts in truncated_dialogues]},
            padding=padding or return_tensors is not None,
            max_length=max_length if padding == "max_length" else None,
            return_tensors=return_tensors,
            verbose=False,
        )
        if not is_batched and return_tensors is None:
            encoded = BatchEncoding({key: rows[0] for key, rows in encoded.items()})
        return encoded if return_dict else encoded["input_ids"]

    def _render_template(self, messages: Conversation, **kwargs: Any) -> str:
        """Render `messages` with the chat template, without normalization or truncation."""
        return super().apply_chat_template(messages, tokenize=False, **kwargs)

    def encode_messages(self, messages: Conversation) -> tuple[list[TokenIds], EncodedHistory]:
        """Encode the persona and the recent utterances, as the arguments of `build_input`."""
        validate_messages(messages)
        dialogue = [message for message in messages if message["role"] != "system"]
        dialogue = [message for message in dialogue if message["content"].strip() not in ("", SILENCE)]
        dialogue = dialogue[:1] + dialogue[1:][-2 * self.max_history :]  # Keep the first: it identifies the opener.
        roles = [message["role"] for message in dialogue]
        utterances = self.encode_sentences(message["content"] for message in dialogue)
        persona = self.encode_sentences(get_persona(messages), persona=True)
        history = list(zip(roles, utterances, strict=True))
        if self.is_truncated(persona, history):
            warnings.warn(f"an input is truncated to the model's {self.length_limit_description}", stacklevel=1)
        return persona, history


def validate_messages(messages: Conversation) -> None:
    if len(messages) > MAX_MESSAGE_COUNT:
        raise ValueError(f"a conversation must have at most {MAX_MESSAGE_COUNT:,} messages, not {len(messages):,}")
    for message in messages:
        has_text = isinstance(message, Mapping) and isinstance(message.get("content"), str)
        if not has_text or message.get("role") not in ("system", "user", "assistant"):
            raise ValueError(
                f"a message must have a role (system, user or assistant) and str content: {message!r:.100}"
            )
        max_length = MAX_PERSONA_LENGTH if message["role"] == "system" else MAX_MESSAGE_LENGTH
        if len(message["content"]) > max_length:
            raise ValueError(f"a {message['role']} message must have at most {max_length:,} characters")


def build_system_message(facts: Iterable[str]) -> dict[str, str]:
    """Build the system message that holds a persona, one fact per line."""
    return {"role": "system", "content": "\n".join(facts)}


def get_persona(messages: Conversation) -> list[str]:
    """Return the facts in the system messages of a conversation, one per non-empty line."""
    lines = [line for message in messages if message["role"] == "system" for line in message["content"].splitlines()]
    return [line.strip() for line in lines if line.strip()]


def _pad_rows(rows: Sequence[TokenIds], padding_value: int) -> torch.Tensor:
    max_length = max(map(len, rows))
    return torch.tensor([[*row, *[padding_value] * (max_length - len(row))] for row in rows])
