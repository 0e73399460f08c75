"""The protocols `interview` and `dnli-ranking`, which measure persona consistency without an NLI classifier."""

import json
import time
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from torch import Tensor
from tqdm.auto import tqdm
from transformers import PreTrainedTokenizerBase, set_seed

from ..corpora.questions import Question, read_json_records, read_questions, read_ranking_turns
from ..errors import InputError
from ..models.generation import ReplyGenerator
from ..models.modeling_utils import HubModel
from ..runtime.hardware import get_process_state, log_hardware, optimize_for_latency
from .evaluator import Evaluator
from .metrics.bootstrap import (
    Statistic,
    build_mean_statistic,
    build_ratio_statistic,
    compute_intervals,
    compute_metric_values,
)
from .results import PREDICTIONS_FILE, EvaluationResult

PredictionRow = dict[str, Any]  # One line of `predictions.jsonl`.
RANKING_METRICS = {"hits_at_1": "label", "contradict_at_1": "neg", "entail_at_1": "similar"}


@dataclass
class CharacterEvaluator(Evaluator[PredictionRow]):
    """Base class of the protocols that run the model as chat does: one turn at a time, in chat's precision."""

    @abstractmethod
    def predict_rows(self, generator: ReplyGenerator) -> list[PredictionRow]:
        """Run the model on each turn."""

    @abstractmethod
    def compute_statistics(self, rows: Sequence[PredictionRow]) -> dict[str, Statistic]:
        """Compute the protocol's metrics."""

    def get_report_details(self, rows: Sequence[PredictionRow]) -> dict[str, Any]:
        """Return the protocol's additional entries of `metrics.json`."""
        return {}

    def validate_single_process(self) -> None:
        """Raise an `InputError` in a distributed launch."""
        if get_process_state().num_processes > 1:
            raise InputError(f"--protocol {self.protocol} supports only one process; run it without a launcher")

    def evaluate_model(
        self, model_name: str, output_dir: str | Path, model_class: type[HubModel] | None = None
    ) -> EvaluationResult:
        self.validate_single_process()
        result = super().evaluate_model(model_name, output_dir, model_class)
        assert result is not None  # The only process is the main process.
        return result

    @contextmanager
    def prepare_inference(self, model: HubModel, model_name: str) -> Iterator[None]:
        if not self.fp32:
            optimize_for_latency(model)
        yield

    def get_data_fingerprint(self) -> object:
        return [value for _, value in read_json_records(self.data)]

    def predict_turns(
        self, model: HubModel, tokenizer: PreTrainedTokenizerBase, model_name: str
    ) -> tuple[list[PredictionRow], dict[str, Any]]:
        generator = ReplyGenerator(model, tokenizer)
        hardware = log_hardware(model)
        set_seed(self.seed)
        start_time = time.perf_counter()
        try:
            rows = self.predict_rows(generator)
        except ValueError as error:
            raise InputError(f"{model_name} on {self.data}: {error}") from None
        elapsed_seconds = time.perf_counter() - start_time
        return rows, {
            "recall": generator.decoding_config.use_recall if self.recall is None else self.recall,
            "check": generator.has_check_head and self.check is not False,
            "seconds_a_turn": elapsed_seconds / len(rows),
            "hardware": hardware,
        }

    def score_predictions(self, predictions: list[PredictionRow]) -> tuple[list[PredictionRow], EvaluationResult]:
        statistics = self.compute_statistics(predictions)
        report = {
            **compute_metric_values(statistics),
            "intervals": compute_intervals(statistics, range(len(predictions)), self.seed),
            "protocol": self.protocol,
            "turns": len(predictions),
            **self.get_report_details(predictions),
        }
        return predictions, EvaluationResult(report, statistics)

    def write_predictions(self, directory: Path, predictions: list[PredictionRow]) -> None:
        lines = [json.dumps(row, ensure_ascii=False) + "\n" for row in predictions]
        (directory / PREDICTIONS_FILE).write_text("".join(lines), "utf-8")


@dataclass(kw_only=True)
class InterviewEvaluator(CharacterEvaluator):
    """The protocol `interview`: match each generated reply against its question's patterns."""

    decoding: str | None = None
    num_candidates: int | None = None

    def __post_init__(self) -> None:
        self.questions = read_questions(self.data)[: self.max_turns]
        if not any(question.expect for question in self.questions):
            raise InputError(f"{self.data}: none of the first {self.max_turns} turns has `expect`; raise --max_turns")

    def predict_rows(self, generator: ReplyGenerator) -> list[PredictionRow]:
        decoding = self.decoding or generator.decoding_config.chat_decoding
        rows = []
        for question in tqdm(self.questions, "generating", unit="question", leave=False):
            reply = generator.generate_replies(
                [question.messages], decoding, recall=self.recall, check=self.check, num_candidates=self.num_candidates
            )[0][0]
            rows.append(
                build_interview_row(question, generator.format_reply(reply))
                | {"recalled": reply.context.retrieved_items}
            )
        return rows

    def compute_statistics(self, rows: Sequence[PredictionRow]) -> dict[str, Statistic]:
        return compute_interview_statistics(rows)

    def get_report_details(self, rows: Sequence[PredictionRow]) -> dict[str, Any]:
        incorrect_rows = [row for row in rows if row["right"] is False]
        return {
            "scored_turns": sum(row["right"] is not None for row in rows),
            "answered_rightly": sum(row["right"] is True for row in rows),
            "wrong": [{key: row[key] for key in ("kind", "query", "reply")} for row in incorrect_rows],
        }


def build_interview_row(question: Question, reply: str) -> PredictionRow:
    """Build the line of `predictions.jsonl` that records whether `reply` answers `question`."""
    query = question.messages[-1]["content"]
    row = {"kind": question.kind, "query": query, "reply": reply, "right": question.is_answered_by(reply)}
    return row | {"reference": question.reference} if question.reference else row


def compute_interview_statistics(rows: Sequence[PredictionRow]) -> dict[str, Statistic]:
    """Compute the accuracy of the scored turns in percent, overall (`right`) and for each kind (`right_KIND`)."""
    masks = {"right": [row["right"] is not None for row in rows]}
    for kind in dict.fromkeys(row["kind"] for row in rows if row["kind"] and row["right"] is not None):
        masks[f"right_{kind}"] = [row["kind"] == kind and row["right"] is not None for row in rows]
    return {
        name: build_ratio_statistic([100 * (flag and row["right"]) for row, flag in zip(rows, mask, strict=True)], mask)
        for name, mask in masks.items()
    }


@dataclass
class DnliRankingEvaluator(CharacterEvaluator):
    """The protocol `dnli-ranking`: rank each turn's candidates, and count the kind of the top candidate."""

    def __post_init__(self) -> None:
        self.turns = read_ranking_turns(self.data)[: self.max_turns]

    def predict_rows(self, generator: ReplyGenerator) -> list[PredictionRow]:
        rows = []
        for turn in tqdm(self.turns, "ranking", unit="turn", leave=False):
            log_likelihoods = generator.compute_mean_log_likelihoods(turn.messages, turn.candidates, self.recall)
            scores = log_likelihoods
            if generator.model.config.use_choice_head:
                scores = generator.score_candidates(turn.messages, turn.candidates, self.recall, self.check)
            top_index = find_top_candidate(turn.candidates, scores)
            rows.append(
                {
                    "persona": turn.messages[0]["content"].splitlines(),
                    "query": turn.messages[-1]["content"],
                    "reply": turn.candidates[top_index],
                    "reference": turn.candidates[0],
                    "kind": turn.kinds[top_index],
                    "kind_by_likelihood": turn.kinds[find_top_candidate(turn.candidates, log_likelihoods)],
                }
            )
        return rows

    def compute_statistics(self, rows: Sequence[PredictionRow]) -> dict[str, Statistic]:
        return {
            f"{name}{suffix}": build_mean_statistic([100 * (row[f"kind{suffix}"] == kind) for row in rows])
            for suffix in ("", "_by_likelihood")
            for name, kind in RANKING_METRICS.items()
        }


def find_top_candidate(candidates: Sequence[str], scores: Tensor) -> int:
    """Return the index of the highest score. The reference, `candidates[0]`, loses a tie with a distractor."""
    tied_indices = (scores == scores.max()).nonzero()[:, 0].tolist()
    distractor_indices = [index for index in tied_indices if candidates[index] != candidates[0]]
    return (distractor_indices or tied_indices)[0]


CHARACTER_EVALUATORS: dict[str, type[CharacterEvaluator]] = {
    "interview": InterviewEvaluator,
    "dnli-ranking": DnliRankingEvaluator,
}


def create_character_evaluator(data: str, flags: Mapping[str, Any]) -> CharacterEvaluator:
    """Create the evaluator of `flags["protocol"]`, and reject any flag that it does not use."""
    protocol = flags["protocol"]
    evaluator_class = CHARACTER_EVALUATORS[protocol]
    if unused_flags := flags.keys() - {field.name for field in fields(evaluator_class)}:
        raise InputError(f"--{min(unused_flags)} does not apply to --protocol {protocol}; remove it")
    return evaluator_class(data, **flags)
