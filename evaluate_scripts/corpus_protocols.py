"""The protocols `convai2`, `avsd` and `dailydialog`, which compare a model's replies with a corpus's references."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase, set_seed

from ..corpora import Dialogue, Turn, read_dialogues, turns_of
from ..corpora.encoded import EncodedTurns
from ..corpora.records import UNDISCLOSED, apply_default_persona, hash_records
from ..errors import InputError
from ..models.configuration_utils import validate_settings
from ..models.decoding_config import DecodingConfig
from ..models.int8 import enable_int8, supports_int8
from ..models.modeling_utils import HubModel
from ..runtime.hardware import get_process_state, has_bf16, log_hardware
from ..runtime.inference import InferenceRunner
from ..runtime.loading import load_nli_classifier, validate_rerank_classifier
from ..runtime.scores import TurnScore
from .evaluator import Evaluator
from .metrics.avsd import read_references, validate_scorer_installed, write_answers
from .predictions import Prediction, write_predictions
from .protocols import EvaluationTask, get_display_name
from .results import ANSWERS_FILE, PREDICTIONS_FILE, EvaluationResult
from .roles import compute_role_hits

logger = logging.getLogger(__name__)


@dataclass(kw_only=True)
class CorpusEvaluator(Evaluator[Prediction]):
    """Batched evaluation on a corpus, in one process or several."""

    references: str | None = None
    train_file: str | None = None
    character: str | None = None
    max_history: int | None = None
    judge: str | None = None
    decoding: str = "beam"
    rerank_judge: str | None = None
    num_candidates: int | None = None
    num_beams: int | None = None
    latent_temperature: float | None = None
    guidance: float | None = None
    batch_size: int = 32
    int8: bool | None = None

    def __post_init__(self) -> None:
        """Read the data, and validate everything that does not depend on the model."""
        self._validate_flags()
        dialogues = read_dialogues(self.data, split="validation", character=self.character)
        self.dialogues_fingerprint = hash_records(dialogues)
        self.task = self._build_task(dialogues).truncate_turns(self.max_turns)
        self.task.find_unseen_turns(self.data, self.train_file, self.character)
        self.has_references = all(UNDISCLOSED not in references for references in self.task.references)
        if self.task.protocol == "avsd" and self.has_references:
            validate_scorer_installed()
        if self.judge:
            self.task.validate_personas()

    def _validate_flags(self) -> None:
        validate_rerank_classifier(self.rerank_judge, self.decoding)
        if self.num_beams and self.decoding == "rerank":
            raise InputError("--num_beams does not apply to --decoding rerank; use --num_candidates")
        for name in ("num_candidates", "recall", "check"):
            if getattr(self, name) is not None and self.decoding == "beam":
                raise InputError(f"--{name} does not apply to the paper's beam search; add --decoding rerank")
        if self.judge and self.rerank_judge and Path(self.judge).resolve() == Path(self.rerank_judge).resolve():
            raise InputError("--rerank_judge selects the replies and cannot also score them; pass a different --judge")

    def _build_task(self, dialogues: list[Dialogue]) -> EvaluationTask:
        has_undisclosed_answers = any(dialogue.utterances[-1].text == UNDISCLOSED for dialogue in dialogues)
        is_avsd_data = has_undisclosed_answers or bool(self.references)
        protocol = self.protocol or ("avsd" if is_avsd_data else None)
        if protocol == "avsd" or (protocol == "dailydialog" and is_avsd_data):
            return self._build_avsd_task(dialogues, protocol)
        if self.references or not (turns := turns_of(dialogues)):
            raise InputError(f"{self.data}: --references and undisclosed answers require --protocol avsd")
        return EvaluationTask.from_turns(protocol, turns)

    def _build_avsd_task(self, dialogues: list[Dialogue], protocol: str) -> EvaluationTask:
        """Build a task that scores the last answer of each dialogue."""
        last_turns = []
        for dialogue_index, dialogue in enumerate(dialogues):
            last_position = max(filter(dialogue.is_turn, range(len(dialogue.utterances))))
            last_turns.append(Turn(dialogue, dialogue_index, last_position))
        task = replace(EvaluationTask.from_turns(protocol, last_turns), last_turns_only=True)
        if self.references is not None:
            references_by_key = read_references(self.references)
            if missing_keys := [key for key in task.keys if key not in references_by_key]:
                raise InputError(
                    f"{self.references}: has no reference for the last answer of {missing_keys[0][0]} in {self.data}"
                )
            task.references = [references_by_key[key] for key in task.keys]
        return task

    @contextmanager
    def prepare_inference(self, model: HubModel, model_name: str) -> Iterator[None]:
        self._override_generation_settings(model, model_name)
        if self.int8:
            if not supports_int8(model.device):
                raise InputError(f"--int8 requires an x86 CPU, but the device is {model.device}; remove --int8")
            enable_int8(model.float())
        self._scoring_classifier = load_nli_classifier(self.judge) if self.judge else None
        self._rerank_classifier = load_nli_classifier(self.rerank_judge) if self.rerank_judge else None
        try:
            yield
        finally:  # `lmedr compare` keeps this object while it trains the next model.
            self._scoring_classifier = self._rerank_classifier = None

    def _override_generation_settings(self, model: HubModel, model_name: str) -> None:
        for name, value in {"latent_temperature": self.latent_temperature, "guidance": self.guidance}.items():
            if value is None:
                continue
            if name not in model.generation_field_names:
                raise InputError(f"{model_name} has no {name.replace('_', ' ')} to set; remove --{name}")
            setattr(model.config, name, value)
        try:
            validate_settings(model.config)
        except ValueError as error:
            raise InputError(f"--{error}") from None

    def get_data_fingerprint(self) -> object:
        return [self.task.keys, self.task.references, self.dialogues_fingerprint]

    def predict_turns(
        self, model: HubModel, tokenizer: PreTrainedTokenizerBase, model_name: str
    ) -> tuple[list[Prediction], dict[str, Any]]:
        tokenizer.max_history = self.max_history or tokenizer.max_history
        turns = EncodedTurns(
            apply_default_persona(self.task.turns, DecodingConfig.from_model_config(model.config).persona), tokenizer
        )
        turns.log_truncations(self.data)
        runner = InferenceRunner(model, self.batch_size, bf16=not (self.fp32 or self.int8) and has_bf16(model.device))
        hardware = log_hardware(model, use_autocast=bool(runner.bf16))

        scores = self._score_references(runner, turns)
        set_seed(self.seed + get_process_state().process_index)
        start_time = time.perf_counter()
        replies = self._generate_replies(runner, turns)
        elapsed_seconds = time.perf_counter() - start_time

        predictions = [
            Prediction(reply, key, score=score) for reply, key, score in zip_longest(replies, self.task.keys, scores)
        ]
        return predictions, {
            **({"ppl_unit": tokenizer.token_name} if scores else {}),
            **({"ppl_bound": model.ppl_bound} if scores and model.ppl_bound else {}),
            **{name: getattr(model.config, name) for name in model.generation_field_names},
            **({"judge": get_display_name(self.judge)} if self.judge else {}),
            "decoding": self.decoding,
            **({"rerank_judge": get_display_name(self.rerank_judge)} if self.rerank_judge else {}),
            "max_history": tokenizer.max_history,
            "generation_seconds": elapsed_seconds,
            "hardware": hardware,
        }

    def _score_references(self, runner: InferenceRunner, turns: EncodedTurns) -> list[TurnScore]:
        """Score each turn's reference reply, or return no scores if any is undisclosed."""
        if any(turn.reply.text == UNDISCLOSED for turn in turns.turns):
            return []
        scores = runner.score_turns(turns)
        if self.task.protocol == "dailydialog":
            role_hits = compute_role_hits(runner, turns)
            scores = [replace(score, role_hit=hit) for score, hit in zip(scores, role_hits, strict=True)]
        return scores

    def _generate_replies(self, runner: InferenceRunner, turns: EncodedTurns) -> list[str]:
        if self.decoding == "beam":
            return runner.generate_replies(turns, num_beams=self.num_beams or runner.model.generation_config.num_beams)
        num_candidates = self.num_candidates or DecodingConfig.from_model_config(runner.model.config).num_candidates
        # Decode as many sequences per batch as beam search with 2 beams does.
        runner = replace(runner, batch_size=max(1, 2 * self.batch_size // num_candidates))
        return runner.generate_reranked_replies(
            turns, judge=self._rerank_classifier, num_candidates=num_candidates, recall=self.recall, check=self.check
        )

    def score_predictions(self, predictions: list[Prediction]) -> tuple[list[Prediction], EvaluationResult]:
        if self._scoring_classifier is not None:
            predictions = self.task.add_nli_labels(predictions, self._scoring_classifier)
        if not self.has_references:
            logger.warning("%s: the answers are undisclosed, so nothing is scored; add --references", self.data)
        statistics = self.task.compute_statistics(predictions) if self.has_references else {}
        report = self.task.build_report([statistics], self.seed)
        report |= self.task.build_unseen_report([predictions], self.seed)
        if "hits_at_1" in report:
            report["candidates"] = "given" if all(turn.reply.distractors for turn in self.task.turns) else "drawn"
        return predictions, EvaluationResult(report, statistics)

    def write_predictions(self, directory: Path, predictions: list[Prediction]) -> None:
        write_predictions(directory / PREDICTIONS_FILE, self.task.turns, predictions)
        if self.task.last_turns_only:
            write_answers(directory / ANSWERS_FILE, self.task.turns, [prediction.reply for prediction in predictions])
