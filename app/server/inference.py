"""Build the model's input for a request, and generate a character's replies to a batch of them."""

import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

from ...models.generation import RERANK_SAMPLING_OPTIONS, Reply, ReplyGenerator, TextCallback
from ...models.retrieval import RetrievedContext, StepCallback
from ...models.tokenization_utils import Conversation, DialogueTokenizer
from ..chat import Character
from ..truncation import encode_context
from .errors import ApiError
from .front_ends import build_conversation
from .schemas import GenerationRequest

MAX_STATEMENTS = 10_000  # On a CPU, embedding many more would exceed the reply timeout.
MIN_TEMPERATURE = 0.01  # A lower temperature selects beam search.
# Front ends send these values, which have no effect except to slow sampling.
NEUTRAL_VALUES = {"top_p": 1, "min_p": 0, "repetition_penalty": 1}


@dataclass
class Prompt:
    """A request, with the model's input for it."""

    request: GenerationRequest
    messages: Conversation
    context: RetrievedContext
    token_count: int
    uncached_token_count: int
    truncated_parts: list[str]

    @property
    def generation_key(self) -> tuple[object, ...]:
        """A key that is equal for prompts with the same generation options."""
        return self.request.sampling_parameters, self.request.expects_variation


@dataclass
class Choice:
    """One choice of a response. `explanation` is empty unless the request sets `explain` or `candidates`."""

    text: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    truncated_parts: list[str]
    explanation: dict[str, Any]
    logprobs: list[dict[str, Any]] | None = None

    @property
    def extension_fields(self) -> dict[str, Any]:
        """The fields that are not in OpenAI's schema."""
        return self.explanation | ({"truncated": self.truncated_parts} if self.truncated_parts else {})


class PenaltyLogitsProcessor(LogitsProcessor):
    """OpenAI's penalties on generated tokens: `frequency_penalty` per occurrence, and `presence_penalty` once."""

    def __init__(self, frequency_penalty: float, presence_penalty: float) -> None:
        self.frequency_penalty = frequency_penalty
        self.presence_penalty = presence_penalty

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        ones = torch.ones_like(input_ids, dtype=scores.dtype)
        counts = torch.zeros_like(scores).scatter_add(1, input_ids, ones)  # (batch_size, vocab_size)
        return scores - self.frequency_penalty * counts - self.presence_penalty * (counts > 0)


def build_prompt(character: Character, request: GenerationRequest, after_step: StepCallback) -> Prompt:
    """Validate the messages of `request`, and retrieve their context."""
    generator = character.pipeline.reply_generator
    if request.candidates and not generator.model.config.use_choice_head:
        raise ApiError(400, "this model has no choice head, so it cannot rank candidates", param="candidates")
    after_step()
    try:
        messages = build_conversation(request.get_messages(), character.facts)
        after_step()
        context = character.build_context(messages, after_step, MAX_STATEMENTS)
    except ValueError as error:
        raise ApiError(400, str(error), param=request.messages_field) from None
    after_step()
    encoded = encode_context(generator.tokenizer, context)
    uncached_token_count = generator.count_uncached_tokens(encoded.input_ids)
    return Prompt(request, messages, context, len(encoded.input_ids), uncached_token_count, encoded.truncated_parts)


def build_generation_options(character: Character, request: GenerationRequest) -> dict[str, Any]:
    """Merge the sampling fields of `request` into the options of `character`. They also make `beam` sample."""
    parameters = {
        name: value for name, value in request.sampling_parameters.items() if value != NEUTRAL_VALUES.get(name)
    }
    options = dict(character.options)
    penalties = [parameters.pop(f"{name}_penalty", 0) for name in ("frequency", "presence")]
    if any(penalties):
        options["logits_processor"] = LogitsProcessorList([PenaltyLogitsProcessor(*penalties)])
    if "repetition_penalty" in parameters:
        options["repetition_penalty"] = parameters.pop("repetition_penalty")
    if parameters.get("top_k", 1) < 1:  # Front ends send 0 or -1 when `top_k` is unset.
        del parameters["top_k"]
    if parameters.get("temperature", 1) < MIN_TEMPERATURE:
        return options | {"decoding": "beam", "judge": None, "check": None}
    if not (parameters or request.expects_variation):
        return options
    default_temperature = character.pipeline.reply_generator.decoding_config.reply_temperature
    return options | RERANK_SAMPLING_OPTIONS | {"temperature": default_temperature} | parameters


def seed_generators(seed: int | None) -> None:
    """Seed torch's generators, randomly if `seed` is `None`, so that a request's seed affects no other request."""
    torch.manual_seed(secrets.randbits(63) if seed is None else seed)


def generate_choices(
    character: Character, prompts: Sequence[Prompt], after_step: StepCallback, on_text: TextCallback
) -> Iterator[Choice]:
    """Generate one choice per prompt, in one batch. All `prompts` must have the same `generation_key`.

    `on_text` receives the index of a prompt that streams, and each longer prefix of its choice's text.
    """
    generator = character.pipeline.reply_generator

    def report_text(index: int, partial_text: str) -> None:
        request = prompts[index].request
        if request.stream and (text := get_stable_prefix(generator.tokenizer, partial_text, request)):
            on_text(index, text)

    replies = generator.generate_replies(
        [prompt.messages for prompt in prompts],
        contexts=[prompt.context for prompt in prompts],
        after_step=after_step,
        on_text=report_text if any(prompt.request.stream for prompt in prompts) else None,
        **build_generation_options(character, prompts[0].request),
    )
    for (reply,), prompt in zip(replies, prompts, strict=True):
        full_text = generator.format_reply(reply, after_step)
        text, finish_reason = truncate_reply(generator.tokenizer, full_text, prompt.request)
        finish_reason = finish_reason or ("length" if reply.is_unfinished else "stop")
        choice = build_choice(generator, reply, prompt, text, finish_reason, after_step)
        if choice.logprobs and text != full_text:
            del choice.logprobs[choice.completion_tokens :]
        yield choice


def select_candidate(character: Character, prompt: Prompt, after_step: StepCallback) -> Choice:
    """Rank the `candidates` of the request, and return the best one verbatim."""
    generator = character.pipeline.reply_generator
    options = {"check": character.options.get("check"), "context": prompt.context, "after_step": after_step}
    ranking = generator.rank_candidates(prompt.messages, prompt.request.candidates or (), **options)
    reply = Reply(ranking[0]["reply"], prompt.context)
    choice = build_choice(generator, reply, prompt, reply.text, "stop", after_step)
    choice.explanation["candidates"] = ranking
    return choice


def find_token_ends(tokenizer: DialogueTokenizer, text: str) -> list[int]:
    """Return the index in `text` at which each of its tokens ends."""
    options = {"add_special_tokens": False, "split_special_tokens": True, "return_offsets_mapping": True}
    return [end for _, end in tokenizer(text, **options)["offset_mapping"]]


def truncate_reply(tokenizer: DialogueTokenizer, text: str, request: GenerationRequest) -> tuple[str, str | None]:
    """Truncate `text` at the first stop sequence or at the token limit. Also return the finish reason, if it was."""
    stop_index = min((text.index(stop) for stop in request.stop_sequences if stop in text), default=None)
    text = text[:stop_index]
    if (limit := request.max_reply_tokens) and len(token_ends := find_token_ends(tokenizer, text)) > limit:
        return text[: token_ends[limit - 1]], "length"
    return text, None if stop_index is None else "stop"


def get_stable_prefix(tokenizer: DialogueTokenizer, partial_text: str, request: GenerationRequest) -> str:
    """Return the leading words of `partial_text` that no continuation of it can cause to be truncated."""
    text, _ = truncate_reply(tokenizer, partial_text, request)
    withheld_length = max(map(len, request.stop_sequences), default=1) - 1  # It may be the start of a stop sequence.
    text = text[: max(0, len(partial_text) - withheld_length)]
    return text if text == partial_text else text.rpartition(" ")[0]


def build_choice(
    generator: ReplyGenerator, reply: Reply, prompt: Prompt, text: str, finish_reason: str, after_step: StepCallback
) -> Choice:
    """Build the choice that returns `text` for `reply`, with the additional fields that the request asks for."""
    request = prompt.request
    token_count = len(find_token_ends(generator.tokenizer, text))
    choice = Choice(text, finish_reason, prompt.token_count, token_count, prompt.truncated_parts, explanation={})
    if request.explain:
        after_step()
        all_facts = [{"source": "persona", "text": fact} for fact in reply.context.facts]
        choice.explanation["recalled"] = reply.context.retrieved_items or all_facts
        choice.explanation["rejected"] = generator.find_rejected_candidates(reply)
    if request.includes_logprobs:
        after_step()
        tokens = generator.compute_token_logprobs(reply, request.top_logprobs or 0)
        choice.logprobs = [
            add_bytes(token) | {"top_logprobs": list(map(add_bytes, token["top_logprobs"]))} for token in tokens
        ]
    return choice


def add_bytes(token: dict[str, Any]) -> dict[str, Any]:
    return token | {"bytes": list(token["token"].encode())}
