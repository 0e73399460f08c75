"""The references that each protocol scores replies against, and its report. Only `--judge` imports torch."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.auto import tqdm

from ..corpora import Turn, read_dialogues, turns_of
from ..corpora.dailydialog import find_sibling_split
from ..errors import InputError
from .metrics import bootstrap
from .metrics.avsd import compute_avsd_statistics, is_reference_file, read_references, validate_scorer_installed
from .metrics.consistency import compute_consistency_statistics
from .metrics.convai2 import compute_convai2_statistics
from .metrics.dailydialog import compute_dailydialog_statistics, find_unseen_indices
from .metrics.model_scores import compute_model_statistics
from .predictions import Prediction, TurnKey, get_turn_keys, read_aligned_predictions

if TYPE_CHECKING:
    from ..models.nli_classifier import NliClassifier

logger = logging.getLogger(__name__)

SCORERS = {
    "convai2": compute_convai2_statistics,
    "avsd": compute_avsd_statistics,
    "dailydialog": compute_dailydialog_statistics,
}


@dataclass
class EvaluationTask:
    """The turns that a protocol scores. `turns` is empty if the task was read from AVSD's reference file."""

    protocol: str
    keys: list[TurnKey]
    references: list[list[str]]
    turns: list[Turn]
    last_turns_only: bool = False  # As in AVSD: one turn per dialogue, identified by the dialogue's id.
    unseen_indices: list[int] | None = None  # The turns that do not occur in training, if they are also reported.

    @classmethod
    def from_turns(cls, protocol: str | None, turns: list[Turn]) -> "EvaluationTask":
        """Create a task whose references are the replies of `turns`, and infer `protocol` if it is `None`."""
        protocol = protocol or ("dailydialog" if all(turn.dialogue.both_speakers for turn in turns) else "convai2")
        return cls(protocol, get_turn_keys(turns), [[turn.reply.text] for turn in turns], turns)

    @classmethod
    def read_task(cls, data: str, protocol: str | None, character: str | None = None) -> "EvaluationTask":
        """Read a task from a corpus, or from AVSD's six-reference file."""
        if protocol == "avsd" or (protocol == "dailydialog" and is_reference_file(data)):
            references = read_references(data)
            if protocol == "avsd":
                validate_scorer_installed()
            return cls(protocol, list(references), list(references.values()), [], last_turns_only=True)
        if not (turns := turns_of(read_dialogues(data, split="validation", character=character))):
            raise InputError(f"{data}: every reply is undisclosed; use --protocol avsd and the six-reference file")
        return cls.from_turns(protocol, turns)

    def truncate_turns(self, max_turns: int | None) -> "EvaluationTask":
        """Return a copy with only the first `max_turns` turns."""
        return replace(
            self, keys=self.keys[:max_turns], references=self.references[:max_turns], turns=self.turns[:max_turns]
        )

    def find_unseen_turns(self, data: str, train_file: str | None, character: str | None) -> None:
        """Set `unseen_indices` from `train_file`, which defaults to DailyDialog's training split beside `data`."""
        if train_file and self.last_turns_only:
            raise InputError("--train_file finds repeated replies and does not apply to separate references; remove it")
        if self.protocol == "dailydialog" and not self.last_turns_only:
            train_file = train_file or find_sibling_split(data, "train")
            if not train_file:
                logger.info("to also score only the turns that do not occur in training, add --train_file")
        if train_file:
            train_dialogues = read_dialogues(train_file, character=character, flag="--train_file")
            self.unseen_indices = find_unseen_indices(self.turns, turns_of(train_dialogues))

    def read_predictions(self, path: str, max_turns: int | None) -> list[Prediction]:
        """Read the predictions for the first `max_turns` turns from `path`, in the order of `keys`."""
        predictions = read_aligned_predictions(path, self.keys, max_turns, ignore_position=self.last_turns_only)
        for reply_number, (prediction, turn) in enumerate(zip(predictions, self.turns, strict=False), 1):
            if prediction.reference not in (None, turn.reply.text):
                raise InputError(
                    f"{path}: {prediction.key or f'reply {reply_number}'} has a different reference in the data; "
                    "pass the data that the replies were generated for"
                )
        return predictions

    @property
    def dialogue_indices(self) -> list[int]:
        """The index of each turn's dialogue."""
        index_by_id: dict[str, int] = {}
        return [index_by_id.setdefault(dialogue_id, len(index_by_id)) for dialogue_id, _ in self.keys]

    def validate_personas(self) -> None:
        """Raise an `InputError` if no dialogue has a persona."""
        if not any(turn.dialogue.persona for turn in self.turns):
            raise InputError("the data has no personas to compare the replies with; remove --judge")

    def add_nli_labels(self, predictions: Sequence[Prediction], classifier: "NliClassifier") -> list[Prediction]:
        """Return copies of `predictions` with the label of `classifier` for each persona fact."""
        from ..runtime.hardware import create_autocast_context

        replies = [prediction.reply for prediction in predictions]
        personas = [turn.dialogue.persona for turn in self.turns]
        with create_autocast_context(classifier.model.device):
            nli_labels = classifier.predict_nli_labels(
                replies, personas, progress=partial(tqdm, desc="classifying", leave=False)
            )
        return [
            replace(prediction, nli_labels=labels) for prediction, labels in zip(predictions, nli_labels, strict=True)
        ]

    def compute_statistics(self, predictions: Sequence[Prediction]) -> dict[str, bootstrap.Statistic]:
        """Compute the protocol's metrics, and those of the model scores and NLI labels if every turn has them."""
        if not predictions:
            return {}
        scores = [prediction.score for prediction in predictions if prediction.score]
        nli_labels = [prediction.nli_labels for prediction in predictions if prediction.nli_labels is not None]
        statistics = compute_model_statistics(scores) if len(scores) == len(predictions) else {}
        statistics |= SCORERS[self.protocol]([prediction.reply for prediction in predictions], self.references)
        return statistics | (compute_consistency_statistics(nli_labels) if nli_labels else {})

    def build_report(self, systems: Sequence[bootstrap.Statistics], seed: int) -> dict[str, Any]:
        """Report the metrics of `systems[0]`, and its paired comparison with `systems[1]` if there is one."""
        report = {
            **bootstrap.compute_metric_values(systems[0]),
            "intervals": bootstrap.compute_intervals(systems[0], self.dialogue_indices, seed),
            "protocol": self.protocol,
            "turns": len(self.keys),
            "dialogues": len(set(self.dialogue_indices)),
        }
        if len(systems) > 1 and len(set(self.dialogue_indices)) > 1:
            report["comparison"] = bootstrap.compare_systems_paired(systems[0], systems[1], self.dialogue_indices, seed)
        return report

    def build_unseen_report(self, systems: Sequence[Sequence[Prediction]], seed: int) -> dict[str, Any]:
        """Return `{"unseen": report}` for the turns at `unseen_indices`, or `{}` if that is `None`."""
        indices = self.unseen_indices
        if indices is None:
            return {}

        def select_unseen[T](items: Sequence[T]) -> list[T]:
            return [items[index] for index in indices]

        subset = EvaluationTask(
            self.protocol, select_unseen(self.keys), select_unseen(self.references), select_unseen(self.turns)
        )
        statistics = [subset.compute_statistics(select_unseen(predictions)) for predictions in systems]
        return {"unseen": subset.build_report(statistics, seed)}


def get_display_name(model_name: str) -> str:
    """Return a Hub name unchanged, and a local directory's name without its path."""
    return Path(model_name).resolve().name if Path(model_name).exists() else model_name


def score_predictions_file(
    predictions: str,
    data: str,
    protocol: str | None = None,
    max_turns: int | None = None,
    judge: str | None = None,
    compare: str | None = None,
    character: str | None = None,
    train_file: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Score the replies in the file `predictions` against `data`, and compare them with those in the file `compare`.

    The parameters are the flags of `lmedr score`, which `docs/evaluation.md` describes.
    """
    full_task = EvaluationTask.read_task(data, protocol, character)
    systems = [full_task.read_predictions(path, max_turns) for path in (predictions, compare) if path is not None]
    task = full_task.truncate_turns(max_turns)
    if compare is not None and len(set(task.dialogue_indices)) < 2:
        raise InputError(f"{data}: --compare requires at least 2 dialogues; score more turns")
    task.find_unseen_turns(data, train_file, character)
    if judge is not None:
        task.validate_personas()
        from ..runtime.loading import load_nli_classifier

        classifier = load_nli_classifier(judge)
        systems = [task.add_nli_labels(system, classifier) for system in systems]
    report = task.build_report([task.compute_statistics(system) for system in systems], seed)
    report |= task.build_unseen_report(systems, seed)
    return report | ({"judge": get_display_name(judge)} if judge else {})
