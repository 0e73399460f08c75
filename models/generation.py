"""Reply generation, reranking and candidate scoring, shared by the pipeline, chat and evaluation."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import batched
from typing import Any

import torch
from torch import Tensor
from transformers import BatchEncoding, PreTrainedModel, StoppingCriteria, StoppingCriteriaList
from transformers.utils import ModelOutput

from .candidate_scoring import CandidateIds, EncodedPremises, ReplyScorer, get_premise_sentences
from .decoding_config import DECODING_STRATEGIES, DecodingConfig
from .int8 import uses_int8
from .nli_classifier import CONTRADICTION, NliClassifier
from .prefix_cache import PrefixCache
from .reranking import CandidateRanking, compute_mbr_utilities, find_repeated_candidates, scale_to_unit_variance
from .retrieval import RetrievedContext, SentenceEncoder, StepCallback, ignore_step, retrieve_context
from .spelling import restore_casing
from .tokenization_utils import (
    Conversation,
    DialogueTokenizer,
    TokenIds,
    build_system_message,
    get_persona,
    validate_messages,
)

RERANK_SAMPLING_OPTIONS = {"do_sample": True, "num_beams": 1, "early_stopping": False, "top_k": 20}
RANKING_BATCH_TOKENS = 1024  # With padding. It bounds the size of the logits.
PERSONA_PREFIX_LENGTH = 20_000  # Characters.
# The number of top unchecked candidates per turn in each pass of the contradiction classifier. `None` means all.
CLASSIFIER_BATCH_SIZES = (2, 4, None)


TextCallback = Callable[[int, str], None]  # Receives the index of a conversation, and its reply so far.
SequencesCallback = Callable[[list[tuple[int, Sequence[int]]]], None]  # Receives the index and the ids of each row.


class StepCallbackCriteria(StoppingCriteria):
    """Make `generate()` call `callback` after each token. Generation stops only if `callback` raises."""

    def __init__(self, callback: SequencesCallback) -> None:
        self.callback = callback

    def __call__(self, input_ids: Tensor, scores: Tensor, **_: Any) -> Tensor:
        self.callback(list(enumerate(input_ids.tolist())))
        return torch.zeros(len(input_ids), dtype=torch.bool, device=input_ids.device)


@dataclass
class EncodedContexts:
    """The encoder's input and output for a batch, and cross-attention's keys and values if they were cached."""

    inputs: BatchEncoding
    encoder_outputs: ModelOutput
    cross_keys_values: list[list[Tensor]] | None = None


@dataclass
class Reply:
    """A reply in the model's text style, with its context and the candidates from which it was selected.

    `is_unfinished` is true if generation reached its maximum length before EOS.
    """

    text: str
    context: RetrievedContext
    candidates: Sequence[str] = ()
    is_unfinished: bool = False


@dataclass
class GeneratedCandidates:
    """The candidates that were generated for a batch of turns.

    Args:
        texts: For each turn, its candidates.
        encoder_outputs: The encoder's output for the batch.
        choice_scores: `(turns, candidates)`, if sampling also computed them.
        unfinished_texts: The candidates that reached the maximum length before EOS.
    """

    texts: list[list[str]]
    encoder_outputs: ModelOutput
    choice_scores: Tensor | None = None
    unfinished_texts: set[str] = field(default_factory=set)


@dataclass
class ReplyGenerator:
    """Generate and score replies with the decoding settings in a model's config.

    In all methods, `recall` switches retrieval and `check` switches the contradiction classifier. `None` selects the
    model's default. `after_step` is called after each token and between other steps, and may raise to cancel.
    """

    model: PreTrainedModel
    tokenizer: DialogueTokenizer
    decoding_config: DecodingConfig = field(init=False)

    def __post_init__(self) -> None:
        self.decoding_config = DecodingConfig.from_model_config(self.model.config)
        self.scorer = ReplyScorer(self.model, self.tokenizer)
        self.sentence_encoder = SentenceEncoder(self.decoding_config.recall_model, self.model.device)
        # Rounding to fp16 halves the cache's entries, and is negligible beside the rounding of int8 products.
        self.prefix_cache = PrefixCache(torch.float16 if uses_int8(self.model) else torch.float32)

    @property
    def has_check_head(self) -> bool:
        return getattr(self.model.config, "use_check_head", False)

    def get_default_decoding(self, options: dict[str, Any]) -> str:
        """Return the pipeline's default `decoding`.

        It is `beam` if `options` sets `num_beams` or `do_sample`, or `num_return_sequences` other than 1.
        """
        requires_beam = options.keys() & {"num_beams", "do_sample"} or options.get("num_return_sequences", 1) != 1
        return "beam" if requires_beam else self.decoding_config.decoding or "beam"

    def build_context(
        self,
        messages: Conversation,
        recall: bool | None = None,
        after_step: StepCallback = ignore_step,
        max_statements: int | None = None,
    ) -> RetrievedContext:
        """Build the model's context. With `recall=None`, a persona over its token budget also enables retrieval."""
        validate_messages(messages)
        if self.decoding_config.persona and not get_persona(messages):
            messages = [build_system_message([self.decoding_config.persona]), *messages]
        if recall is None:
            recall = self.decoding_config.use_recall or not self._is_persona_within_budget(messages)
        if recall:
            fact_count = self.decoding_config.num_recalled_facts
            encoder = partial(self.sentence_encoder, after_step=after_step)
            return retrieve_context(
                messages, self.tokenizer.max_history, encoder, fact_count, after_step, max_statements
            )
        return RetrievedContext(get_persona(messages), [message for message in messages if message["role"] != "system"])

    def _is_persona_within_budget(self, messages: Conversation) -> bool:
        """Test a prefix of the persona first, since tokenizing all of a huge one takes seconds."""
        persona = "\n".join(get_persona(messages))
        prefixes = dict.fromkeys([persona[:PERSONA_PREFIX_LENGTH], persona])
        return all(self.tokenizer.is_persona_within_budget([build_system_message([text])]) for text in prefixes)

    def generate_replies(
        self,
        conversations: Sequence[Conversation],
        decoding: str,
        recall: bool | None = None,
        check: bool | None = None,
        judge: NliClassifier | None = None,
        num_candidates: int | None = None,
        contexts: Sequence[RetrievedContext] | None = None,
        on_text: TextCallback | None = None,
        **generation_kwargs: Any,
    ) -> list[list[Reply]]:
        """Generate one reply per conversation, or `num_return_sequences` replies with `decoding="beam"`.

        `contexts` are the results of `build_context` for `conversations`, if the caller already has them.
        `on_text` is called as a reply gains words, if no later step can change them: with one beam and one sequence,
        from a model whose text needs no detokenization.
        """
        if decoding not in DECODING_STRATEGIES:
            raise ValueError(f"decoding must be 'beam' or 'rerank', not {decoding!r}")
        if decoding == "beam" and (judge is not None or num_candidates is not None or check):
            raise ValueError("judge, check and num_candidates require decoding='rerank'")
        if decoding == "rerank" and generation_kwargs.get("num_return_sequences", 1) != 1:
            raise ValueError(
                "decoding='rerank' requires num_return_sequences=1; set num_candidates to sample more candidates"
            )
        if "max_new_tokens" in generation_kwargs:
            generation_kwargs.setdefault("max_length", None)
        # Inference mode is faster on a CPU, but the tensors of some other devices do not support it.
        with torch.inference_mode(self.model.device.type == "cpu"), torch.no_grad():
            contexts = contexts or [self.build_context(messages, recall) for messages in conversations]
            if decoding == "rerank":
                return self._sample_and_rerank(conversations, contexts, check, judge, num_candidates, generation_kwargs)
            if on_text is not None and self._can_stream(generation_kwargs):
                generation_kwargs["on_text"] = on_text
            candidates = self.generate_candidates(contexts, **generation_kwargs)
        return [
            [Reply(text, context, is_unfinished=text in candidates.unfinished_texts) for text in texts]
            for texts, context in zip(candidates.texts, contexts, strict=True)
        ]

    def _can_stream(self, generation_kwargs: dict[str, Any]) -> bool:
        options = self.model.generation_config.to_dict() | generation_kwargs
        is_single_sequence = all(options.get(name) in (None, 1) for name in ("num_beams", "num_return_sequences"))
        return is_single_sequence and self.tokenizer.can_stream

    def _sample_and_rerank(
        self,
        conversations: Sequence[Conversation],
        contexts: Sequence[RetrievedContext],
        check: bool | None,
        judge: NliClassifier | None,
        num_candidates: int | None,
        generation_kwargs: dict[str, Any],
    ) -> list[list[Reply]]:
        options: dict[str, Any] = (
            RERANK_SAMPLING_OPTIONS | {"temperature": self.decoding_config.reply_temperature} | generation_kwargs
        )
        options["num_return_sequences"] = num_candidates or self.decoding_config.num_candidates
        candidates = self.generate_candidates(contexts, **options)
        turns = zip(conversations, contexts, candidates.texts, self._compute_rerank_scores(candidates), strict=True)
        after_step = generation_kwargs.get("after_step", ignore_step)
        after_step()
        rankings = [self._build_ranking(*turn, judge) for turn in turns]
        if self._resolve_check_option(check):
            self._apply_contradiction_penalties(contexts, rankings, after_step)
        return [
            [Reply(ranking.best_candidate, context, texts, ranking.best_candidate in candidates.unfinished_texts)]
            for ranking, context, texts in zip(rankings, contexts, candidates.texts, strict=True)
        ]

    @torch.no_grad()
    def encode_contexts(self, contexts: Sequence[RetrievedContext]) -> EncodedContexts:
        """Run the encoder, through the prefix cache if the model supports that."""
        tokenizer = self.tokenizer
        rows = [tokenizer.build_input(*tokenizer.encode_messages(context.messages)) for context in contexts]
        inputs = tokenizer.collate([{"input_ids": row} for row in rows]).to(self.model.device)
        if encoder := self.model.create_incremental_encoder(self.prefix_cache):
            return EncodedContexts(inputs, *self.model.encode_incrementally(encoder, rows))
        return EncodedContexts(inputs, self.model.get_encoder()(**inputs))

    def count_uncached_tokens(self, input_ids: TokenIds) -> int:
        """Count the tokens of `input_ids` that `encode_contexts` would pass through the encoder."""
        encoder = self.model.create_incremental_encoder(self.prefix_cache)
        return encoder.count_new_tokens(input_ids) if encoder else len(input_ids)

    def _find_top_k_sampling(self, generation_kwargs: dict[str, Any]) -> tuple[int, float, int] | None:
        """Return the count, temperature and top k for `sample_candidates`, or `None` if `generate()` is needed."""
        options = {"num_beams": self.model.generation_config.num_beams or 1} | generation_kwargs
        is_supported = options.keys() <= {*RERANK_SAMPLING_OPTIONS, "temperature", "num_return_sequences"}
        if not (is_supported and options["num_beams"] == 1 and self.model.can_sample_candidates):
            return None
        count = options.get("num_return_sequences") or 1
        if not options.get("do_sample"):
            return (1, 1.0, 1) if count == 1 else None
        temperature, top_k = (options.get(name) or 0 for name in ("temperature", "top_k"))
        return (count, temperature, top_k) if temperature > 0 and top_k > 0 else None

    def generate_candidates(
        self,
        contexts: Sequence[RetrievedContext],
        after_step: StepCallback = ignore_step,
        on_text: TextCallback | None = None,
        **generation_kwargs: Any,
    ) -> GeneratedCandidates:
        """Generate candidates for each context."""

        def finish_token(sequences: list[tuple[int, Sequence[int]]]) -> None:
            if on_text is not None:
                for index, token_ids in sequences:
                    (text,) = self.tokenizer.decode_replies([token_ids])
                    on_text(index, text.rpartition(" ")[0])  # The next token may continue the last word.
            after_step()

        after_step()
        encoded = self.encode_contexts(contexts)
        encoder_outputs = encoded.encoder_outputs
        after_step()
        choice_scores = None
        if sampling := self._find_top_k_sampling(generation_kwargs):
            sequences, choice_scores = self.model.sample_candidates(
                encoder_outputs, *sampling, finish_token, encoded.cross_keys_values
            )
        else:
            if after_step is not ignore_step or on_text is not None:
                criteria = [*generation_kwargs.get("stopping_criteria", ()), StepCallbackCriteria(finish_token)]
                generation_kwargs["stopping_criteria"] = StoppingCriteriaList(criteria)
            outputs_copy = type(encoder_outputs)(**encoder_outputs)  # `generate()` expands `encoder_outputs` in place.
            sequences = self.model.generate(**encoded.inputs, encoder_outputs=outputs_copy, **generation_kwargs)
        texts = self.tokenizer.decode_replies(sequences)
        texts_by_turn = [list(turn_texts) for turn_texts in batched(texts, len(texts) // len(contexts))]
        eos_token_id = self.tokenizer.eos_token_id
        unfinished_texts = {text for text, ids in zip(texts, sequences, strict=True) if eos_token_id not in ids[1:]}
        return GeneratedCandidates(texts_by_turn, encoder_outputs, choice_scores, unfinished_texts)

    @torch.no_grad()
    def score_candidates(
        self,
        messages: Conversation,
        candidates: Sequence[str],
        recall: bool | None = None,
        check: bool | None = None,
        context: RetrievedContext | None = None,
        after_step: StepCallback = ignore_step,
    ) -> Tensor:
        """Return the `(candidates,)` scores of given replies to `messages`, or to its `context`. Higher is better."""
        if not self.model.config.use_choice_head:
            raise ValueError("this model has no choice head (use_choice_head=False), so it cannot rank candidates")
        context = context or self.build_context(messages, recall)
        encoder_outputs = self.encode_contexts([context]).encoder_outputs
        premises = self.scorer.encode_premises([context]) if self._resolve_check_option(check) else None
        scores = []
        (candidate_ids,) = self._encode_candidates([candidates])
        for batch in batched(candidate_ids, max(1, RANKING_BATCH_TOKENS // max(map(len, candidate_ids)))):
            after_step()
            scores.append(self._score_batch(encoder_outputs, premises, [batch]))
        return torch.cat(scores)

    def rank_candidates(
        self, messages: Conversation, candidates: Sequence[str], **options: Any
    ) -> list[dict[str, Any]]:
        """Return each `reply` of `candidates` with its probability as `score`, best first. See `score_candidates`."""
        probabilities = self.score_candidates(messages, candidates, **options).softmax(0).tolist()
        ranking = sorted(zip(candidates, probabilities, strict=True), key=lambda pair: -pair[1])
        return [{"reply": reply, "score": score} for reply, score in ranking]

    @torch.no_grad()
    def compute_token_logprobs(self, reply: Reply, top_count: int = 0) -> list[dict[str, Any]]:
        """Return each `token` of `reply` with its `logprob` at temperature 1, and the `top_count` likeliest tokens."""
        (labels,) = self._encode_candidates([[reply.text]])[0]
        encoder_outputs = self.encode_contexts([reply.context]).encoder_outputs
        output = self.model(encoder_outputs=encoder_outputs, labels=torch.tensor([labels], device=self.model.device))
        logprobs = output.logits[0, :-1].float().log_softmax(-1).cpu()  # (tokens, vocab_size), without EOS.
        top_ids = logprobs.topk(top_count).indices.tolist()

        def describe_token(position: int, token_id: int) -> dict[str, Any]:
            text = self.tokenizer.decode([token_id], clean_up_tokenization_spaces=False)
            return {"token": text if position else text.lstrip(" "), "logprob": logprobs[position, token_id].item()}

        return [
            describe_token(position, token_id)
            | {"top_logprobs": [describe_token(position, top) for top in top_ids[position]]}
            for position, token_id in enumerate(labels[:-1])
        ]

    @torch.no_grad()
    def compute_mean_log_likelihoods(
        self, messages: Conversation, candidates: Sequence[str], recall: bool | None
    ) -> Tensor:
        """Return the `(candidates,)` log-likelihoods per token of given replies to `messages`."""
        context = self.build_context(messages, recall)
        examples = [self.tokenizer.encode_turn(context.messages, text) for text in candidates]
        batch = self.tokenizer.collate(examples).to(self.model.device)
        encoder_outputs = self.encode_contexts([context]).encoder_outputs
        expanded_outputs = type(encoder_outputs)(
            **{name: tensor.repeat_interleave(len(examples), 0) for name, tensor in encoder_outputs.items()}
        )
        nll = self.model(encoder_outputs=expanded_outputs, labels=batch["labels"], return_logits=False).reply_nll
        return -nll.cpu() / torch.tensor([len(example["labels"]) for example in examples])

    def _score_batch(
        self, encoder_outputs: ModelOutput, premises: EncodedPremises | None, candidate_ids: CandidateIds
    ) -> Tensor:
        """Return one turn's `(candidates,)` ranking scores, plus the weighted consistency if `premises` is given."""
        scores = self.scorer.compute_ranking_scores(
            self.scorer.run_decoder(encoder_outputs, candidate_ids), candidate_ids
        )
        if premises is not None:
            consistency = self.scorer.compute_consistency(premises, candidate_ids)
            scores = scores + self.decoding_config.consistency_weight * consistency
        return scores[0]

    @torch.no_grad()
    def find_rejected_candidates(self, reply: Reply) -> list[dict[str, str]]:
        """Return the other candidates that are classified as contradictions, each with its most contradicted fact."""
        candidates = [text for text in dict.fromkeys(reply.candidates) if text and text != reply.text]
        premises = get_premise_sentences(reply.context.facts, reply.context.history)
        if not (self.has_check_head and candidates and premises):
            return []
        joint_premise = self.scorer.encode_premises([reply.context])
        consistency = self.scorer.compute_consistency(joint_premise, self._encode_candidates([candidates]))[0]
        contradictions = [text for text, score in zip(candidates, consistency, strict=True) if score < math.log(0.5)]
        if not contradictions:
            return []
        separate_premises = self.scorer.encode_premises([RetrievedContext([premise], []) for premise in premises])
        candidate_ids = self._encode_candidates([contradictions]) * len(premises)
        consistency = self.scorer.compute_consistency(separate_premises, candidate_ids)  # (premises, contradictions)
        return [
            {"reply": self.format_reply(Reply(text, reply.context)), "contradicts": premises[premise_index]}
            for text, premise_index in zip(contradictions, consistency.argmin(0).tolist(), strict=True)
        ]

    def format_reply(self, reply: Reply, after_step: StepCallback = ignore_step) -> str:
        """Detokenize `reply`, and restore the casing that the persona and the user gave its names."""
        style = self.tokenizer.style
        text = style.detokenize_text(reply.text)
        if not style.lowercase:
            return text
        user_utterances = [message["content"] for message in reply.context.history if message["role"] == "user"]
        matching_facts = reply.context.persona_index.find_first_matches(text)
        sources = [*reply.context.facts, *user_utterances[-self.tokenizer.max_history :], *matching_facts]

        @cache
        def is_common(word: str) -> bool:
            after_step()
            return self.tokenizer.is_single_token(word)

        return restore_casing(text, sources, is_common)

    def _encode_candidates(self, texts_by_turn: Sequence[Sequence[str]]) -> list[list[TokenIds]]:
        tokenizer = self.tokenizer
        return [list(map(tokenizer.build_reply, tokenizer.encode_sentences(texts))) for texts in texts_by_turn]

    def _resolve_check_option(self, check: bool | None) -> bool:
        if check and not self.has_check_head:
            raise ValueError("check=True requires a model that was trained with use_check_head")
        return self.has_check_head and check is not False

    def _compute_rerank_scores(self, candidates: GeneratedCandidates) -> list[Tensor]:
        """Return each turn's `(candidates,)` MBR utilities plus `score_weight` times the scaled choice scores."""
        utilities = [compute_mbr_utilities(texts) for texts in candidates.texts]
        if not self.model.config.use_choice_head:
            return utilities
        choice_scores = candidates.choice_scores
        if choice_scores is None:
            candidate_ids = self._encode_candidates(candidates.texts)
            choice_scores = self.scorer.compute_choice_scores(candidates.encoder_outputs, candidate_ids)
        return [
            turn_utilities + self.decoding_config.score_weight * scale_to_unit_variance(turn_scores)
            for turn_utilities, turn_scores in zip(utilities, choice_scores, strict=True)
        ]

    def _build_ranking(
        self,
        messages: Conversation,
        context: RetrievedContext,
        candidates: list[str],
        rerank_scores: Tensor,
        judge: NliClassifier | None,
    ) -> CandidateRanking:
        is_contradiction = [False] * len(candidates)
        if judge is not None:
            nli_labels = judge.predict_nli_labels(candidates, [context.facts] * len(candidates))
            is_contradiction = [CONTRADICTION in labels for labels in nli_labels]
        recent_messages = context.history[-2 * self.tokenizer.max_history :]
        past_replies = [message["content"] for message in messages if message["role"] == "assistant"]
        is_repeat = find_repeated_candidates(
            candidates, recent_messages, past_replies, self.decoding_config.repeats_allowed
        )
        return CandidateRanking(candidates, rerank_scores, is_contradiction, is_repeat)

    def _apply_contradiction_penalties(
        self, contexts: Sequence[RetrievedContext], rankings: Sequence[CandidateRanking], after_step: StepCallback
    ) -> None:
        """Penalize candidates, best first, until the top candidate of each ranking has been checked.

        The resulting top candidate is the same as if all candidates had been checked.
        """
        weight = self.decoding_config.score_weight * self.decoding_config.consistency_weight
        after_step()
        premises = self.scorer.encode_premises(contexts)
        for batch_size in CLASSIFIER_BATCH_SIZES:
            after_step()
            turn_indices = [index for index, ranking in enumerate(rankings) if not ranking.is_best_classified]
            if not turn_indices:
                return
            texts_by_turn = [rankings[index].get_unclassified_candidates()[:batch_size] for index in turn_indices]
            candidate_ids = self._encode_candidates(texts_by_turn)
            consistency = self.scorer.compute_consistency(premises.select_turns(turn_indices), candidate_ids)
            for turn_index, texts, scores in zip(turn_indices, texts_by_turn, consistency.tolist(), strict=True):
                for text, score in zip(texts, scores[: len(texts)], strict=True):
                    rankings[turn_index].apply_penalty(text, -weight * score)
