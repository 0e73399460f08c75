"""Format results as Markdown and LaTeX tables."""

from collections.abc import Sequence
from typing import Any

from ...corpora.files import sanitize_for_terminal

METRIC_TITLES = {
    "hits_at_1": "Hits@1",
    "contradict_at_1": "Contradict@1",
    "entail_at_1": "Entail@1",
    "hits_at_1_by_likelihood": "Hits@1 by likelihood",
    "contradict_at_1_by_likelihood": "Contradict@1 by likelihood",
    "entail_at_1_by_likelihood": "Entail@1 by likelihood",
    "right": "Correct, %",
    "ppl": "PPL",
    "role_accuracy": "Role accuracy",
    "f1": "F1",
    **{f"bleu_{n}": f"BLEU-{n}" for n in range(1, 5)},
    "meteor": "METEOR",
    "rouge_2": "ROUGE-2",
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "dist_1": "Dist-1",
    "dist_2": "Dist-2",
    "length": "Length",
    "c_score": "C.Score",
    "contradiction_rate": "Contradicts, %",
}
LATEX_ESCAPES = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
)


def format_metric_value(value: float) -> str:
    """Format `value` with the precision that the papers report."""
    if 0 < abs(value) < 0.1:
        return f"{value:.5f}"
    if 0 < abs(value) < 2:
        return f"{value:.3f}"
    return f"{value:.2f}"


def format_with_interval(value: float, interval: Sequence[float] | None) -> str:
    """Format `value`, followed by `interval` in parentheses if there is one."""
    return format_metric_value(value) + (f" ({' to '.join(map(format_metric_value, interval))})" if interval else "")


def format_markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows` as a Markdown table. The first row is the header."""
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    lines = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in lines)


def format_latex_table(rows: Sequence[Sequence[str]]) -> str:
    """Format `rows` as a `tabular` for the booktabs package. The first row is the header."""
    header, *body = (" & ".join(cell.translate(LATEX_ESCAPES) for cell in row) + r" \\" for row in rows)
    column_spec = "l" + "r" * (len(rows[0]) - 1)
    begin_tabular = rf"\begin{{tabular}}{{{column_spec}}}"
    return "\n".join([begin_tabular, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"])


def format_metrics_table(report: dict[str, Any]) -> str:
    """Format `report` as a Markdown table, with a second pair of columns for `report["unseen"]` if it exists."""
    reports_by_title = {f"{report['turns']} turns": report}
    if "unseen" in report:
        reports_by_title[f"{report['unseen']['turns']} not in training"] = report["unseen"]

    def format_cells(subset_report: dict[str, Any], key: str) -> list[str]:
        return [
            format_metric_value(subset_report[key]) if key in subset_report else "",
            " to ".join(map(format_metric_value, subset_report["intervals"].get(key, []))),
        ]

    question_kind_keys = [key for key in report if key.startswith("right_")]
    keys = [key for key in METRIC_TITLES if key in report] + question_kind_keys
    rows = [
        [
            get_metric_title(key, report),
            *(cell for subset_report in reports_by_title.values() for cell in format_cells(subset_report, key)),
        ]
        for key in keys
    ]
    return format_markdown_table(
        [["", *(cell for title in reports_by_title for cell in (title, "95% interval"))], *rows]
    )


def get_metric_title(key: str, report: dict[str, Any]) -> str:
    """Return the title of the metric `key`. PPL's title names the unit and any bound that `report` records."""
    if key == "ppl":
        bound = f" ({report['ppl_bound']})" if "ppl_bound" in report else ""
        return f"PPL{bound} of a {report.get('ppl_unit', 'token')}"
    return METRIC_TITLES.get(key) or sanitize_for_terminal(key.replace("right_", "of which ", 1))
