"""Measure how well `logprobs` separate right replies from wrong ones, and how often `candidates` picks the right line.

Usage: python benchmarks/confidence.py CONVERSATIONS [MODEL]

A turn's candidates are the reference replies of its whole conversation, or its own and those of the next four turns.
"""

import argparse
import statistics
from collections.abc import Callable, Sequence
from itertools import groupby

import lmedr
from lmedr.corpora.questions import read_questions
from lmedr.runtime.bundled import BUNDLED_MODEL

NEXT_LINE_COUNT = 5
CONFIDENCE_MEASURES: dict[str, Callable[[list[float]], float]] = {"sum": sum, "mean": statistics.mean, "minimum": min}


def compute_auroc(scores: Sequence[float], labels: Sequence[bool]) -> float:
    """Return the probability that a true label's score exceeds a false label's."""
    positives = [score for score, label in zip(scores, labels, strict=True) if label]
    negatives = [score for score, label in zip(scores, labels, strict=True) if not label]
    return statistics.mean((high > low) + (high == low) / 2 for high in positives for low in negatives)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conversations", help="a file of the interview protocol, with a reference for each turn")
    parser.add_argument("model", nargs="?", default=BUNDLED_MODEL)
    args = parser.parse_args()
    chat = lmedr.pipeline(args.model)
    logprobs: list[list[float]] = []
    is_right: list[bool] = []
    hits: dict[str, list[bool]] = {"the whole conversation's lines": [], "the next lines": []}
    for _, group in groupby(read_questions(args.conversations), key=lambda question: question.messages[0]):
        questions = list(group)
        lines = [question.reference for question in questions]
        for index, question in enumerate(questions):
            ranked_lines = [row["reply"] for row in chat(question.messages, candidates=lines)]
            hits["the whole conversation's lines"].append(ranked_lines[0] == question.reference)
            if len(next_lines := lines[index : index + NEXT_LINE_COUNT]) == NEXT_LINE_COUNT:
                hits["the next lines"].append(min(next_lines, key=ranked_lines.index) == question.reference)
            if question.expect:
                (result,) = chat(question.messages, return_logprobs=True)
                logprobs.append([token["logprob"] for token in result["logprobs"]])
                is_right.append(bool(question.is_answered_by(result["generated_text"][-1]["content"])))

    print(f"{sum(is_right)} of {len(is_right)} replies are right")
    print("| confidence | AUROC | median | right above the median | right below it |\n|---|---|---|---|---|")
    for name, compute_confidence in CONFIDENCE_MEASURES.items():
        scores = list(map(compute_confidence, logprobs))
        median = statistics.median(scores)
        right_above = sum(right for score, right in zip(scores, is_right, strict=True) if score > median)
        cells = [f"{compute_auroc(scores, is_right):.2f}", f"{median:.2f}", right_above, sum(is_right) - right_above]
        print(f"| {name} | {' | '.join(map(str, cells))} |")
    for name, values in hits.items():
        print(f"among {name}, the reference ranks first in {sum(values)} of {len(values)} turns")


if __name__ == "__main__":
    main()
