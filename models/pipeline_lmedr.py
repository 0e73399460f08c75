"""The `persona-chat` pipeline, which is saved with each model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import Any

from transformers import Pipeline

from .generation import Reply, ReplyGenerator
from .nli_classifier import NliClassifier
from .tokenization_utils import Conversation

ConversationResult = list[dict[str, Any]]  # The pipeline's output for one conversation.


@dataclass
class ConversationBatch:
    """A batch wrapped as one item, so that `Pipeline` leaves padding and splitting to the tokenizer."""

    conversations: Sequence[Conversation]


def convert_to_conversation(text_or_messages: str | Conversation) -> Conversation:
    return [{"role": "user", "content": text_or_messages}] if isinstance(text_or_messages, str) else text_or_messages


class PersonaChatPipeline(Pipeline):
    """Generate replies in character, with the chat input and output format of the text-generation pipeline.

    The input is a conversation (a list of messages, or one user message as a string) or a list of conversations.
    Given a generator of conversations, the pipeline yields each batch's results as they become ready.
    The defaults are the decoding settings saved with the model. A result's `recalled` lists the retrieved items.
    A conversation without a persona uses the persona saved with the model, if there is one.

    Args:
        decoding: `beam`, which calls `generate()` with the model's generation config, or `rerank`.
        recall: Whether to retrieve only the facts and old exchanges that are relevant to the reply.
        check: `False` disables the model's contradiction classifier.
        judge: For `rerank`, an NLI classifier's name or directory. It filters out replies that contradict the persona.
        num_candidates: For `rerank`, the number of candidates to sample.
        candidates: Replies to rank instead of generating: `{"reply", "score"}`, best first, with scores summing to 1.
        tidy: `False` returns the model's text without detokenization.
        return_memory: Whether to add `memory`, each memory's slot weights for this reply.
        return_rejected: Whether to add `rejected`, the candidates classified as contradictions, each with its fact.
        return_logprobs: Whether to add `logprobs`, each `token` of the reply with its `logprob`.
        on_text: Called with a conversation's index in its batch and its reply so far, if the reply can be streamed.
        batch_size: The number of conversations per batch.

    All other arguments are passed to `generate()`.
    """

    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.reply_generator = ReplyGenerator(self.model, self.tokenizer)
        self._nli_classifiers: dict[str, NliClassifier] = {}

    def __call__(self, inputs: Any, batch_size: int | None = None, **kwargs: Any) -> Any:
        is_single_conversation = isinstance(inputs, str) or (
            isinstance(inputs, Sequence) and inputs and isinstance(inputs[0], Mapping)
        )
        conversations = map(convert_to_conversation, [inputs] if is_single_conversation else inputs)
        results = self._iterate_results(conversations, batch_size or self._batch_size or 8, **kwargs)
        if is_single_conversation:
            return next(results)
        return results if isinstance(inputs, Iterator) else list(results)

    def _iterate_results(
        self, conversations: Iterator[Conversation], batch_size: int, **kwargs: Any
    ) -> Iterator[ConversationResult]:
        for batch in batched(conversations, batch_size):
            yield from super().__call__(ConversationBatch(batch), **kwargs)

    def _sanitize_parameters(self, **kwargs: Any) -> tuple[dict, dict, dict]:
        return {}, kwargs, {}

    def preprocess(self, batch: ConversationBatch) -> ConversationBatch:
        if not all(isinstance(conversation, Sequence) for conversation in batch.conversations):
            raise ValueError("inputs must be a list of messages, or a list of such lists")
        return batch

    def _forward(
        self,
        batch: ConversationBatch,
        decoding: str | None = None,
        judge: str | NliClassifier | None = None,
        candidates: Sequence[str] | None = None,
        tidy: bool = True,
        return_memory: bool = False,
        return_rejected: bool = False,
        return_logprobs: bool = False,
        **options: Any,
    ) -> list[ConversationResult]:
        if candidates is not None:
            if unsupported_options := options.keys() - {"recall", "check"}:
                raise ValueError(f"{min(unsupported_options)} cannot be combined with candidates")
            if isinstance(candidates, str) or not candidates or not all(isinstance(text, str) for text in candidates):
                raise ValueError("candidates must be a non-empty list of strings")
            return [
                self.reply_generator.rank_candidates(messages, candidates, **options)
                for messages in batch.conversations
            ]
        decoding = decoding or self.reply_generator.get_default_decoding(options)
        classifier = self._load_nli_classifier(judge) if isinstance(judge, str) else judge
        replies_by_conversation = self.reply_generator.generate_replies(
            batch.conversations, decoding, judge=classifier, **options
        )
        extra_fields = (return_memory, return_rejected, return_logprobs)
        return [
            [self._build_record(messages, reply, tidy, *extra_fields) for reply in replies]
            for messages, replies in zip(batch.conversations, replies_by_conversation, strict=True)
        ]

    def postprocess(self, results: list[ConversationResult]) -> list[ConversationResult]:
        return results

    def _compute_memory_weights(self, reply: Reply) -> dict[str, list[float]]:
        """Return each memory's slot weights, or an empty dict for a model without memories."""
        encoder_outputs = self.reply_generator.encode_contexts([reply.context]).encoder_outputs
        return {
            name.removesuffix("_weights"): tensor[0].tolist()
            for name, tensor in encoder_outputs.items()
            if name.endswith("_weights")
        }

    def _build_record(
        self,
        messages: Conversation,
        reply: Reply,
        tidy: bool,
        return_memory: bool,
        return_rejected: bool,
        return_logprobs: bool,
    ) -> dict[str, Any]:
        text = self.reply_generator.format_reply(reply) if tidy else reply.text
        record: dict[str, Any] = {"generated_text": [*messages, {"role": "assistant", "content": text}]}
        if reply.context.retrieved_items is not None:
            record["recalled"] = reply.context.retrieved_items
        if return_memory:
            record["memory"] = self._compute_memory_weights(reply)
        if return_rejected:
            record["rejected"] = self.reply_generator.find_rejected_candidates(reply)
        if return_logprobs:
            tokens = self.reply_generator.compute_token_logprobs(reply)
            record["logprobs"] = [{name: token[name] for name in ("token", "logprob")} for token in tokens]
        return record

    def _load_nli_classifier(self, name: str) -> NliClassifier:
        if name not in self._nli_classifiers:
            self._nli_classifiers[name] = NliClassifier(name, self.device)
        return self._nli_classifiers[name]
