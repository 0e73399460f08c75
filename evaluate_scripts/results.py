"""The result of an evaluation, and the fingerprint that protects it from being overwritten by a different one."""

from dataclasses import dataclass, fields
from typing import Any

from ..runtime.loading import get_model_fingerprint, load_config_dict
from .metrics.bootstrap import Statistics

PREDICTIONS_FILE = "predictions.jsonl"
METRICS_FILE = "metrics.json"
ANSWERS_FILE = "answers.json"
RESULT_FILES = (PREDICTIONS_FILE, METRICS_FILE, ANSWERS_FILE)
FINGERPRINT_EXCLUDED_FLAGS = {"data", "batch_size", "trust_remote_code", "overwrite_output_dir"}


@dataclass
class EvaluationResult:
    """The contents of `metrics.json` (`report`), and the per-turn `statistics` that paired comparisons resample."""

    report: dict[str, Any]
    statistics: Statistics


def build_results_fingerprint(flags: Any, model_name: str, data_fingerprint: object) -> list[object]:
    """Collect every value that determines an evaluation's results.

    Args:
        flags: The dataclass of the evaluation's flags. Flags that are `None` are omitted, so that a release can add a
            flag without invalidating earlier results.
        model_name: The model's directory or Hub name.
        data_fingerprint: A value that identifies the content of the data, independently of its path.
    """
    flag_values = {
        field.name: value
        for field in fields(flags)
        if (value := getattr(flags, field.name)) is not None and field.name not in FINGERPRINT_EXCLUDED_FLAGS
    }
    return [get_model_fingerprint(model_name), load_config_dict(model_name), flag_values, data_fingerprint]
