import math
import random

import pytest
import torch
from nltk.translate.bleu_score import SmoothingFunction
from nltk.translate.bleu_score import sentence_bleu as nltk_bleu

from lmedr.evaluate_scripts.metrics import convai2 as metrics
from lmedr.evaluate_scripts.metrics.bootstrap import (
    build_mean_statistic,
    compare_systems_paired,
    compute_intervals,
    compute_metric_values,
)
from lmedr.evaluate_scripts.metrics.consistency import compute_consistency_statistics
from lmedr.evaluate_scripts.metrics.model_scores import compute_model_statistics
from lmedr.evaluate_scripts.modules import Convai2, CScore
from lmedr.models.modeling_utils import compute_slot_usage
from lmedr.runtime.scores import TurnScore


def test_f1_normalizes_and_takes_best_reference():
    assert metrics.compute_f1("I'm the cat, cat!", ["dog", "i m a cat"]) == pytest.approx(2 * 3 / (4 + 3))
    assert metrics.compute_f1("", ["the"]) == 0


@pytest.mark.parametrize("seed", range(10))
def test_sentence_bleu_matches_nltk(seed):
    rng, smoothing = random.Random(seed), SmoothingFunction(epsilon=1e-12).method1
    for _ in range(30):
        reply, *references = (rng.choices("xyz", k=rng.randint(0, 9)) for _ in range(3))
        expected = nltk_bleu(references, reply, smoothing_function=smoothing)
        assert metrics.compute_sentence_bleu(
            " ".join(reply), [" ".join(words) for words in references]
        ) == pytest.approx(expected)


def test_distinct_respects_reply_boundaries():
    assert metrics.compute_distinct_statistic(["x y", "x y z", ""], 2).compute_value() == pytest.approx(100 * 2 / 3)


def test_perplexity_and_hit_rate_weighting():
    scores = [TurnScore(2.0, 1, True), TurnScore(3.0, 3, False), TurnScore(1.0, 2, None)]
    assert compute_metric_values(compute_model_statistics(scores)) == pytest.approx({"ppl": math.e, "hits_at_1": 50})


def test_c_score_sums_over_facts():
    statistics = compute_consistency_statistics([[1, 1, 0], [1, -1], [0], [-1, 0]])
    assert compute_metric_values(statistics) == {"c_score": 25, "contradiction_rate": 50}


def test_interval_resamples_whole_dialogues():
    rng = random.Random(0)
    dialogue_values = [rng.gauss(0, 1) for _ in range(400)]
    turns, dialogues = (
        [compute_value for compute_value in dialogue_values for _ in range(9)],
        [turn // 9 for turn in range(3600)],
    )
    low, high = compute_intervals({"x": build_mean_statistic(turns)}, dialogues)["x"]
    assert high - low == pytest.approx(2 * 1.96 / 20, rel=0.15)


def test_paired_bootstrap_detects_small_gain():
    rng, dialogues = random.Random(0), range(200)
    baseline = [rng.gauss(0, 10) for _ in dialogues]
    gain = compare_systems_paired(
        {"x": build_mean_statistic([compute_value + rng.gauss(0.3, 0.5) for compute_value in baseline])},
        {"x": build_mean_statistic(baseline)},
        dialogues,
    )["x"]
    no_gain = compare_systems_paired(
        {"x": build_mean_statistic(rng.sample(baseline, 200))}, {"x": build_mean_statistic(baseline)}, dialogues
    )["x"]
    assert gain["differ"] and gain["p_value"] < 0.01 and gain["interval"][0] < 0.3 < gain["interval"][1]
    assert not no_gain["differ"] and no_gain["p_value"] > 0.5


def test_slot_information_detects_collapse():
    assert compute_slot_usage(torch.eye(4)) == pytest.approx({"slots_used": 4, "information": math.log(4)})
    assert compute_slot_usage(torch.full((5, 4), 0.25)) == pytest.approx({"slots_used": 4, "information": 0})


def test_evaluate_modules_work_offline(build_constant_classifier):
    module = Convai2()
    module.add_batch(predictions=["x y"], references=["x z"])
    assert module.compute()["f1"] == Convai2().compute(predictions=["x y"], references=[["q", "x z"]])["f1"] == 50
    classifier_path = str(build_constant_classifier("contradiction", "neutral", "entailment"))
    assert CScore().compute(predictions=["x"], references=[["a", "b"]], judge=classifier_path)["c_score"] == -200
