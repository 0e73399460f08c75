"""Summarize a comparison: each system's scores, its differences from the baseline, and the rows of their tables."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from ..evaluate_scripts.metrics.bootstrap import compare_over_seeds
from ..evaluate_scripts.reports.tables import METRIC_TITLES, format_metric_value, format_with_interval, get_metric_title
from ..evaluate_scripts.results import EvaluationResult

Summary = dict[str, dict[str, Any]]  # Keyed by system title, with the baseline first.
TableRows = list[list[str]]  # The first row is the header.


def summarize_results(
    results: dict[str, list[EvaluationResult]], dialogue_indices: Sequence[int], seed: int
) -> Summary:
    """Collect each system's report for every seed, and compare each system with the first, which is the baseline."""
    baseline_results = next(iter(results.values()))
    baseline_statistics = [result.statistics for result in baseline_results]
    summary: Summary = {}
    for title, system_results in results.items():
        differences = {}
        if system_results is not baseline_results and len(set(dialogue_indices)) > 1:
            statistics = [result.statistics for result in system_results]
            differences = compare_over_seeds(statistics, baseline_statistics, dialogue_indices, seed)
        summary[title] = {"reports": [result.report for result in system_results], "against_baseline": differences}
    return summary


def get_metric_titles(summary: Summary, prefix: str) -> dict[str, str]:
    """Map the key of each metric that any system has to its title, which starts with `prefix`."""
    merged_report = {key: value for system in summary.values() for key, value in system["reports"][0].items()}
    if len({system["reports"][0].get("ppl_unit") for system in summary.values()}) > 1:
        merged_report["ppl_unit"] = "system's own token"
    return {key: prefix + get_metric_title(key, merged_report) for key in METRIC_TITLES if key in merged_report}


def format_seed_scores(reports: list[dict[str, Any]], key: str) -> str:
    """Format the mean of the metric `key` over `reports`, with the standard deviation if there are several."""
    scores = [report[key] for report in reports if key in report]
    text = format_metric_value(fmean(scores)) if scores else ""
    return f"{text} ± {format_metric_value(stdev(scores))}" if len(scores) > 1 else text


def build_score_rows(summaries: dict[str, Summary]) -> TableRows:
    """Build a row of scores and p-values for each system. `summaries` is keyed by the prefix of the metric titles."""
    header = [""]
    rows: dict[str, list[str]] = {}
    for prefix, summary in summaries.items():
        for key, metric_title in get_metric_titles(summary, prefix).items():
            header.append(metric_title)
            for title, system in summary.items():
                text = format_seed_scores(system["reports"], key)
                if key in system["against_baseline"]:
                    text += f" (p = {system['against_baseline'][key]['p_value']:.3f})"
                rows.setdefault(title, [title]).append(text)
    return [header, *rows.values()]


def build_difference_rows(summaries: dict[str, Summary]) -> TableRows:
    """Build a row for each metric, with the baseline's score and each other system's difference from it."""
    baseline_title, *other_titles = next(iter(summaries.values()))
    rows = [["", baseline_title, *(f"{title} minus {baseline_title}" for title in other_titles)]]
    for prefix, summary in summaries.items():
        for key, metric_title in get_metric_titles(summary, prefix).items():
            row = [metric_title, format_seed_scores(summary[baseline_title]["reports"], key)]
            for title in other_titles:
                comparison = summary[title]["against_baseline"].get(key)
                row.append(format_with_interval(comparison["difference"], comparison["interval"]) if comparison else "")
            rows.append(row)
    return rows
