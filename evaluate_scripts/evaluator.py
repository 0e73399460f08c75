"""The evaluation driver that all protocols share: load the model, predict, score and save."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..models.modeling_utils import HubModel
from ..runtime.classes import get_code_versions
from ..runtime.hardware import get_process_state
from ..runtime.loading import load_model
from ..utils.atomic_io import ResultsDirectory, format_json
from .protocols import get_display_name
from .results import METRICS_FILE, RESULT_FILES, EvaluationResult, build_results_fingerprint


@dataclass
class Evaluator[PredictionT](ABC):
    """Base class of the protocols of `lmedr evaluate`.

    The fields are the flags that every protocol accepts, which `docs/evaluation.md` describes. A subclass adds its own
    flags as fields, and reads its data on construction, so that one instance can evaluate several models.
    """

    data: str
    protocol: str | None = None
    _: KW_ONLY
    max_turns: int | None = None
    recall: bool | None = None
    check: bool | None = None
    fp32: bool = False
    seed: int = 0
    trust_remote_code: bool = False
    overwrite_output_dir: bool = False

    def evaluate_model(
        self, model_name: str, output_dir: str | Path, model_class: type[HubModel] | None = None
    ) -> EvaluationResult | None:
        """Evaluate a saved model, and write `predictions.jsonl` and `metrics.json` to `output_dir`.

        Returns:
            The result in the main process, and `None` in the other processes.
        """
        state = get_process_state()
        model, tokenizer = load_model(model_name, self.trust_remote_code, model_class)
        with self.prepare_inference(model, model_name):
            fingerprint = build_results_fingerprint(self, model_name, self.get_data_fingerprint())
            directory = ResultsDirectory(output_dir, RESULT_FILES, fingerprint, self.overwrite_output_dir)
            state.wait_for_everyone()  # Every process validates the directory before the main process writes to it.

            predictions, metadata = self.predict_turns(model, tokenizer, model_name)
            if not state.is_main_process:
                return None
            with directory.replace_results() as staging_directory:  # Keep the predictions even if scoring fails.
                self.write_predictions(staging_directory, predictions)
            predictions, result = self.score_predictions(predictions)

        result.report |= {
            "model": get_display_name(model_name),
            **get_code_versions(type(model), type(tokenizer)),
        } | metadata
        with directory.replace_results() as staging_directory:
            self.write_predictions(staging_directory, predictions)
            (staging_directory / METRICS_FILE).write_text(format_json(result.report), "utf-8")
        return result

    @abstractmethod
    def prepare_inference(self, model: HubModel, model_name: str) -> AbstractContextManager[None]:
        """Apply the flags to `model` in place, and hold any auxiliary models for the duration of the context."""

    @abstractmethod
    def get_data_fingerprint(self) -> object:
        """Return a JSON-serializable value that identifies the content of `data`."""

    @abstractmethod
    def predict_turns(
        self, model: HubModel, tokenizer: PreTrainedTokenizerBase, model_name: str
    ) -> tuple[list[PredictionT], dict[str, Any]]:
        """Return one prediction per turn, and the settings, timing and hardware to record in `metrics.json`."""

    @abstractmethod
    def score_predictions(self, predictions: list[PredictionT]) -> tuple[list[PredictionT], EvaluationResult]:
        """Return `predictions`, with any annotations that scoring adds, and their metrics."""

    @abstractmethod
    def write_predictions(self, directory: Path, predictions: list[PredictionT]) -> None:
        """Write `predictions.jsonl`, and any other file of predictions, to `directory`."""
