"""Model scores of candidate replies: their fit to the context, and their consistency with the character."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import BatchEncoding, PreTrainedModel
from transformers.utils import ModelOutput

from .hash_cache import HashCache
from .retrieval import RetrievedContext, extract_statements
from .tokenization_utils import Conversation, DialogueTokenizer, TokenIds

MAX_PREMISE_STATEMENTS = 3  # The number of the character's latest statements that a premise includes with its facts.
NLL_BATCH_SIZE = 128
NLL_CACHE_SIZE = 50_000

CandidateIds = Sequence[Sequence[TokenIds]]  # For each turn, the output of `build_reply` for each candidate.


@dataclass
class EncodedPremises:
    """The premise of each turn, against which the contradiction classifier scores the turn's candidates."""

    encoder_outputs: ModelOutput
    has_premise: Tensor  # (turns,)

    def select_turns(self, turn_indices: list[int]) -> "EncodedPremises":
        fields = {name: tensor[turn_indices] for name, tensor in self.encoder_outputs.items()}
        return EncodedPremises(type(self.encoder_outputs)(**fields), self.has_premise[turn_indices])


class ReplyScorer:
    """Score candidate replies with a model's heads. All scores are `(turns, candidates)` and on the CPU."""

    def __init__(self, model: PreTrainedModel, tokenizer: DialogueTokenizer) -> None:
        self.model = model
        self.tokenizer = tokenizer
        self.unconditional_nll_cache: HashCache[tuple[int, ...], float] = HashCache(NLL_CACHE_SIZE)

    @property
    def needs_candidate_nll(self) -> bool:
        return bool(self.model.config.pmi_weight)

    def run_decoder(self, encoder_outputs: ModelOutput, candidate_ids: CandidateIds) -> ModelOutput:
        """Return the model's output for `candidate_ids`, given the encoded contexts."""
        options = {"return_logits": False, "return_candidate_nll": self.needs_candidate_nll}
        return self.model(encoder_outputs=encoder_outputs, **self._collate_candidates(candidate_ids), **options)

    def compute_choice_scores(self, encoder_outputs: ModelOutput, candidate_ids: CandidateIds) -> Tensor:
        """Return the choice head's scores, without the PMI term."""
        batch = self._collate_candidates(candidate_ids)
        return self.model(encoder_outputs=encoder_outputs, **batch, return_logits=False).choice_scores.cpu()

    def compute_ranking_scores(self, output: ModelOutput, candidate_ids: CandidateIds) -> Tensor:
        """Return the choice scores plus `pmi_weight` times the pointwise mutual information with the context."""
        scores = output.choice_scores.cpu()
        if not self.needs_candidate_nll:
            return scores
        pmi = self._get_unconditional_nll(candidate_ids, scores.shape[1]) - output.candidate_nll.cpu()
        return scores + self.model.config.pmi_weight * pmi

    def encode_premises(self, contexts: Sequence[RetrievedContext]) -> EncodedPremises:
        """Encode each turn's facts and the character's latest statements."""
        premises = [get_premise_sentences(context.facts, context.history) for context in contexts]
        examples = [
            {"input_ids": self.tokenizer.build_premise(*self.tokenizer.encode_sentences(sentences, persona=True))}
            for sentences in premises
        ]
        encoder_outputs = self.model.get_encoder()(**self.tokenizer.collate(examples), entailment=True)
        return EncodedPremises(encoder_outputs, torch.tensor([bool(sentences) for sentences in premises]))

    def compute_consistency(self, premises: EncodedPremises, candidate_ids: CandidateIds) -> Tensor:
        """Return the log-probability that each candidate does not contradict its turn's premise."""
        batch = self._collate_candidates(candidate_ids)
        # With neutral NLI labels, the model skips token prediction.
        batch["nli_targets"] = torch.zeros(len(candidate_ids), device=self.model.device)
        output = self.model(encoder_outputs=premises.encoder_outputs, **batch, entailment=True, return_logits=False)
        return F.logsigmoid(-output.contradiction_scores.cpu()) * premises.has_premise[:, None]

    def _get_unconditional_nll(self, candidate_ids: CandidateIds, candidate_count: int) -> Tensor:
        """Return the cached unconditional NLL of each candidate, zero-padded to `(turns, candidate_count)`."""
        keys = [tuple(ids) for turn_ids in candidate_ids for ids in turn_ids]
        nll = iter(self.unconditional_nll_cache.get_values(keys, self._compute_unconditional_nll))
        rows = [[next(nll) for _ in turn_ids] for turn_ids in candidate_ids]
        return torch.tensor([row + [0.0] * (candidate_count - len(row)) for row in rows])

    def _compute_unconditional_nll(self, replies: set[tuple[int, ...]]) -> dict[tuple[int, ...], float]:
        """Compute each reply's negative log-likelihood given an empty persona and the `SILENCE` query."""
        nll_by_reply: dict[tuple[int, ...], float] = {}
        for reply_batch in batched(sorted(replies), NLL_BATCH_SIZE):
            batch = self._collate_candidates([[list(ids) for ids in reply_batch]], [self.tokenizer.build_input([], [])])
            nll = self.model(**batch, return_logits=False, return_candidate_nll=True).candidate_nll
            nll_by_reply.update(zip(reply_batch, nll[0].tolist(), strict=True))
        return nll_by_reply

    def _collate_candidates(
        self, candidate_ids: CandidateIds, input_ids: Sequence[TokenIds] | None = None
    ) -> BatchEncoding:
        """Collate candidates into a batch. It stays on the CPU, where LMEDR computes its packing indices."""
        input_ids = input_ids or [[0]] * len(candidate_ids)  # The model ignores `input_ids`, given `encoder_outputs`.
        examples = [
            {"input_ids": context_ids, "labels": turn_ids[0], "distractor_ids": turn_ids[1:]}
            for context_ids, turn_ids in zip(input_ids, candidate_ids, strict=True)
        ]
        return self.tokenizer.collate(examples)


def get_premise_sentences(facts: Sequence[str], history: Conversation) -> list[str]:
    """Return the sentences that a reply must not contradict, in both training and inference."""
    return list(dict.fromkeys([*facts, *extract_statements(history)[-MAX_PREMISE_STATEMENTS:]]))
