"""Recompute Table 6 of `docs/results.md` from the saved replies of the five variants."""

import gzip
import json
import re

import pytest
from helpers import ROOT

from lmedr.evaluate_scripts.metrics import bootstrap
from lmedr.evaluate_scripts.protocols import score_predictions_file

ABLATION_DIRECTORY = ROOT / "model_cards" / "personachat-ablation"
VARIANTS = ["bart", "without_erm", "without_ddm", "without_oc", "full"]
VARIANT_PAIRS = [(variant, "bart") for variant in VARIANTS[1:]] + [("full", variant) for variant in VARIANTS[1:-1]]
REPLY_METRICS = ["hits_at_1", "ppl", "f1"]
CANDIDATE_KINDS = ["label", "neg"]  # The reference, and a contradicting candidate.
RANKING_TURN_INDICES = range(271)


def parse_table_row(row_label):
    """Return the five scores in the row that contains `row_label`, each followed by its interval's bounds."""
    (row,) = [line for line in (ROOT / "docs" / "results.md").read_text().splitlines() if row_label in line]
    cells = " ".join(row.split(" | ")[1:6]).replace("\N{MINUS SIGN}", "-")
    return pytest.approx([float(number) for number in re.findall(r"-?\d+\.\d+", cells)], abs=0.00501)


def score_variant(data_directory, variant, baseline=None):
    replies_path = str(ABLATION_DIRECTORY / variant / "replies.jsonl.gz")
    baseline_path = baseline and str(ABLATION_DIRECTORY / baseline / "replies.jsonl.gz")
    corpus_path = str(data_directory / "convai2" / "valid_self_original.txt.gz")
    return score_predictions_file(replies_path, corpus_path, max_turns=1000, compare=baseline_path)


def load_ranking_statistics(variant):
    """Return, for each of `CANDIDATE_KINDS`, the percentage of turns whose top candidate has that kind."""
    with gzip.open(ABLATION_DIRECTORY / variant / "ranking.jsonl.gz", "rt") as file:
        rows = [json.loads(line) for line in file]
    assert len(rows) == len(RANKING_TURN_INDICES)
    return {
        kind: bootstrap.build_mean_statistic([100 * (row["kind"] == kind) for row in rows]) for kind in CANDIDATE_KINDS
    }


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_scores_match_results_page(data_directory, variant):
    report = score_variant(data_directory, variant)
    ranking_statistics = load_ranking_statistics(variant)
    scores = {metric: report[metric] for metric in REPLY_METRICS} | bootstrap.compute_metric_values(ranking_statistics)
    intervals = report["intervals"] | bootstrap.compute_intervals(ranking_statistics, RANKING_TURN_INDICES)
    actual = [number for metric, value in scores.items() for number in (value, *intervals[metric])]
    assert actual == parse_table_row(f"(../model_cards/personachat-ablation/{variant})")


@pytest.mark.parametrize(("variant", "baseline"), VARIANT_PAIRS)
def test_paired_differences_match_results_page(data_directory, variant, baseline):
    comparison = score_variant(data_directory, variant, baseline)["comparison"]
    comparison |= bootstrap.compare_systems_paired(
        load_ranking_statistics(variant), load_ranking_statistics(baseline), RANKING_TURN_INDICES
    )
    differences = [comparison[metric] for metric in REPLY_METRICS + CANDIDATE_KINDS]
    actual = [number for entry in differences for number in (entry["difference"], *entry["interval"])]
    assert actual == parse_table_row(f"| `{variant}` minus `{baseline}` |")
