"""The metrics as `evaluate` modules, which work offline: `Convai2().compute(predictions=..., references=...)`."""

from collections.abc import Sequence
from typing import Any

import evaluate
from datasets import Features, List, Value

from ..runtime.loading import load_nli_classifier
from .metrics.avsd import compute_avsd_statistics
from .metrics.bootstrap import compute_metric_values
from .metrics.consistency import compute_consistency_statistics
from .metrics.convai2 import compute_convai2_metrics
from .metrics.dailydialog import compute_dailydialog_statistics

References = Sequence[str | Sequence[str]]


def _build_metric_info(description: str) -> evaluate.MetricInfo:
    string = Value("string")
    features = [Features(predictions=string, references=references) for references in (List(string), string)]
    return evaluate.MetricInfo(description=description, citation="", features=features)


def _normalize_references(references: References) -> list[Sequence[str]]:
    return [[reference] if isinstance(reference, str) else reference for reference in references]


class Convai2(evaluate.Metric):
    """F1, BLEU-4, Dist-1 and Dist-2. Each prediction has one reference or a list of them."""

    def _info(self) -> evaluate.MetricInfo:
        return _build_metric_info("The ConvAI2 metrics of generated replies.")

    def _compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> dict[str, float]:
        return compute_convai2_metrics(predictions, _normalize_references(references))


class Avsd(evaluate.Metric):
    """BLEU-1 to 4, METEOR, ROUGE-L and CIDEr, as DSTC7-AVSD's official script computes them."""

    def _info(self) -> evaluate.MetricInfo:
        return _build_metric_info("The DSTC7-AVSD metrics of generated answers.")

    def _compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> dict[str, float]:
        return compute_metric_values(compute_avsd_statistics(predictions, _normalize_references(references)))


class DailyDialog(evaluate.Metric):
    """BLEU-1 to 4, ROUGE-2, Dist-1, Dist-2 and length, against each prediction's first reference."""

    def _info(self) -> evaluate.MetricInfo:
        return _build_metric_info("The DailyDialog metrics of generated replies.")

    def _compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> dict[str, float]:
        return compute_metric_values(compute_dailydialog_statistics(predictions, _normalize_references(references)))


class CScore(evaluate.Metric):
    """C.Score and the contradiction rate. A prediction's references are its persona's facts; `judge=` is required."""

    def _info(self) -> evaluate.MetricInfo:
        return _build_metric_info("The consistency of generated replies with their personas.")

    def _compute(self, *, predictions: Any = None, references: Any = None, **kwargs: Any) -> dict[str, float]:
        return compute_metric_values(
            compute_consistency_statistics(
                load_nli_classifier(kwargs["judge"]).predict_nli_labels(predictions, _normalize_references(references))
            )
        )
