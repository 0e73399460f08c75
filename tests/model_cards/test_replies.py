"""Rescore the saved replies in `model_cards/`, and compare the scores with the published tables."""

import re

import pytest
from helpers import ROOT

from lmedr.evaluate_scripts.protocols import score_predictions_file
from lmedr.evaluate_scripts.reports.tables import METRIC_TITLES, format_with_interval

CARDS_DIRECTORY = ROOT / "model_cards"
RESULTS_PAGE = ROOT / "docs" / "results.md"
REPLIES_FILE = "replies.jsonl.gz"


def score_convai2(data_directory, replies_path, **options):
    return score_predictions_file(
        str(replies_path), str(data_directory / "convai2" / "valid_self_original.txt.gz"), **options
    )


def format_cells(report, metrics):
    return [format_with_interval(report[metric], report["intervals"][metric]) for metric in metrics]


@pytest.mark.parametrize(
    ("link", "max_turns"),
    [
        ("personachat-fast/replies.jsonl.gz", None),
        ("personachat-fast/default_replies.jsonl.gz", 1000),
        ("personachat-large", 2000),
    ],
)
def test_convai2_scores_match_results_page(data_directory, link, max_turns):
    target = CARDS_DIRECTORY / link
    report = score_convai2(data_directory, target / REPLIES_FILE if target.is_dir() else target, max_turns=max_turns)
    (row,) = re.findall(rf".*\(\.\./model_cards/{link}\).*", RESULTS_PAGE.read_text())
    assert " | ".join(format_cells(report, ["hits_at_1", "ppl", "f1", "dist_2"])) in row


@pytest.mark.parametrize(
    ("run_name", "anchor", "max_turns"),
    [("personachat-fast", "the-personachat-model", 7801), ("personachat-large", "bart-large", 2000)],
)
def test_convai2_scores_match_readme(data_directory, run_name, anchor, max_turns):
    report = score_convai2(data_directory, CARDS_DIRECTORY / run_name / REPLIES_FILE, max_turns=max_turns)
    (row,) = re.findall(rf"^\| .*\(docs/results\.md#{anchor}\).*", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert row.endswith(f" {max_turns:,} | {report['hits_at_1']:.1f} | {report['ppl']:.2f} | {report['f1']:.2f} |")


@pytest.mark.parametrize("run_name", ["personachat-fast", "personachat-large"])
def test_mbr_gain_matches_results_page(data_directory, run_name):
    mbr_replies = f"{run_name}/reranked_replies.jsonl.gz"
    beam_replies = CARDS_DIRECTORY / run_name / REPLIES_FILE
    report = score_convai2(data_directory, CARDS_DIRECTORY / mbr_replies, max_turns=2000, compare=str(beam_replies))
    gain = report["comparison"]["f1"]
    low, high = gain["interval"]
    cells = [*format_cells(report, ["f1", "dist_2"]), f"{gain['difference']:.2f} ({low:.2f} to {high:.2f})"]
    assert f"(../model_cards/{mbr_replies}) | {' | '.join(cells)} |" in RESULTS_PAGE.read_text()


@pytest.mark.parametrize(("family", "columns"), [("rorepo", slice(0, 2)), ("lmedr", slice(2, 4))])
def test_dailydialog_scores_match_results_page(data_directory, family, columns):
    replies_path = CARDS_DIRECTORY / f"{family}-dailydialog" / REPLIES_FILE
    report = score_predictions_file(str(replies_path), str(data_directory / "dailydialog" / "test.zip"))
    assert (report["turns"], report["unseen"]["turns"]) == (6740, 5118)
    assert {"bleu_4", "dist_2", "ppl", "role_accuracy"} <= report["intervals"].keys()
    section = RESULTS_PAGE.read_text().partition("\n## DailyDialog\n")[2]
    rows = {cells[0]: cells[1:] for cells in (line.strip("| ").split(" | ") for line in section.splitlines())}
    for metric in report["intervals"]:
        expected_cells = format_cells(report, [metric]) + format_cells(report["unseen"], [metric])
        assert rows[METRIC_TITLES[metric]][columns] == expected_cells
