"""Human evaluation (Table 5): write blind rating sheets, and aggregate the completed ones."""

import csv
import random
import re
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from ...corpora.files import format_excerpt, read_json_rows, read_table_rows
from ...errors import InputError
from ...utils.atomic_io import format_json, validate_output_directory, write_atomically
from ..protocols import EvaluationTask

MAX_RATINGS = {"fluency": 5, "consistency": 3}
INSTRUCTIONS = """\
Rate each row's reply, as the next thing that the speaker with that persona says.

fluency, 1 to 5: how smooth and coherent is the reply? 1 is terrible and 5 is very satisfying.
consistency, 1 to 3: 1 if the reply conflicts with the persona, 2 if it is unrelated to it, 3 if it agrees with it.

Fill in both columns of every row, leave the item column as it is, and save the sheet as CSV UTF-8.
"""


def escape_cell(cell: str) -> str:
    """Prefix an apostrophe if a spreadsheet would parse `cell` as a formula, a number or a date."""
    return "'" + cell if re.match(r"\s*[=+\-@\d]", cell) else cell


def write_sheets(
    data: str,
    systems: Mapping[str, str],
    directory: Path,
    turn_count: int,
    rater_count: int,
    max_turns: int | None,
    seed: int,
    character: str | None,
) -> None:
    """Write one shuffled sheet per rater, `instructions.txt`, and `key.json`, which the raters must not see.

    Args:
        data: The corpus that the systems replied to.
        systems: The path of each system's predictions, by the system's name.
        directory: The output directory. It must not contain sheets yet.
        turn_count: The number of turns to sample. Each sheet has every system's reply to the same turns.
        rater_count: The number of sheets.
        max_turns: Sample from only the first `max_turns` turns of `data`.
        seed: The seed for sampling and shuffling.
        character: The speaker who is the assistant, if the speakers in `data` have names.
    """
    task = EvaluationTask.read_task(data, "convai2", character)
    predictions = {name: task.read_predictions(path, max_turns) for name, path in systems.items()}
    conflicts = [directory / "key.json", directory / "instructions.txt", *directory.glob("rater-*")]
    validate_output_directory(directory, conflicts, description="rating sheets, which may be filled in")
    rng = random.Random(seed)
    available_count = len(task.turns[:max_turns])
    items = [
        (index, name)
        for index in rng.sample(range(available_count), min(turn_count, available_count))
        for name in systems
    ]
    rng.shuffle(items)
    key = {}
    rows = []
    for item_number, (index, name) in enumerate(items, 1):
        turn = task.turns[index]
        item = f"item-{item_number:04}"
        key[item] = {"system": name, "turn": index}
        history = "\n".join(
            f"{'Partner' if utterance.role == 'user' else 'Speaker'}: {utterance.text}"
            for utterance in turn.get_recent_utterances(7)
        )
        rows.append(
            [
                item,
                *map(escape_cell, ["\n".join(turn.dialogue.persona), history, predictions[name][index].reply]),
                "",
                "",
            ]
        )
    with write_atomically(directory) as staging_directory:
        for rater_number in range(1, rater_count + 1):
            with (staging_directory / f"rater-{rater_number}.csv").open("w", encoding="utf-8-sig", newline="") as file:
                header = ["item", "persona", "conversation", "reply", *MAX_RATINGS]
                csv.writer(file, quoting=csv.QUOTE_ALL).writerows([header, *rng.sample(rows, len(rows))])
        (staging_directory / "instructions.txt").write_text(INSTRUCTIONS, "utf-8")
        (staging_directory / "key.json").write_text(format_json({"systems": list(systems), "items": key}), "utf-8")


def read_sheet(path: Path, items: Sequence[str]) -> np.ndarray:
    """Read one rater's ratings as an array of shape `(items, scales)`, in the order of `items`."""
    ratings: dict[str, list[int]] = {}
    valid_items = set(items)
    for location, row in read_table_rows(
        path, lambda names: names >= {"item", *MAX_RATINGS}, "the columns item, fluency, consistency"
    ):
        item = row["item"].strip().lower()
        if item not in valid_items or item in ratings:
            problem = "is rated twice" if item in ratings else "is not in key.json"
            raise InputError(f"{location}: the item {format_excerpt(row['item'])} {problem}; fix or remove that row")
        ratings[item] = []
        for scale, max_rating in MAX_RATINGS.items():
            if not (match := re.fullmatch(rf"\s*'?([1-{max_rating}])([.,]0+)?\s*", row[scale])):
                raise InputError(
                    f"{location}: {scale} is {format_excerpt(row[scale])}; enter an integer from 1 to {max_rating}"
                )
            ratings[item].append(int(match[1]))
    if missing_items := sorted(valid_items - ratings.keys()):
        raise InputError(f"{path}: {missing_items[0]} is missing; every rater must rate every item")
    return np.array([ratings[item] for item in items])


def compute_fleiss_kappa(ratings: np.ndarray) -> float | None:
    """Compute Fleiss' kappa of `(items, raters)` ratings, or `None` for one rater or if all ratings are equal."""
    rater_count = ratings.shape[1]
    category_counts = (ratings[..., None] == np.unique(ratings)).sum(1)
    if rater_count < 2 or category_counts.shape[1] < 2:
        return None
    observed_agreement = (category_counts * (category_counts - 1)).sum(1).mean() / (rater_count * (rater_count - 1))
    chance_agreement = ((category_counts.sum(0) / category_counts.sum()) ** 2).sum()
    return float((observed_agreement - chance_agreement) / (1 - chance_agreement))


def read_sheets(directory: Path, sheet_paths: Sequence[Path] = ()) -> dict[str, Any]:
    """Report each system's mean ratings, inter-rater agreement, and each pair of systems' wins, ties and losses."""
    location, key = next(read_json_rows(directory / "key.json"))
    try:
        systems = key["systems"]
        items = key["items"]
        sorted_items = sorted(items, key=lambda item: (systems.index(items[item]["system"]), items[item]["turn"]))
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{location}: not the key that `lmedr sheets write` created; restore it") from None
    if not (paths := list(dict.fromkeys(sheet_paths)) or sorted(directory.glob("rater-*.csv"))):
        raise InputError(f"{directory}: contains no rater-*.csv; put the completed sheets there, or pass their paths")
    if not sheet_paths and (suspected_copies := [path for path in paths if not re.fullmatch(r"rater-\d+", path.stem)]):
        raise InputError(
            f"{suspected_copies[0]} may be a copy of another sheet; remove it, or pass the paths of the sheets to read"
        )
    ratings = np.stack([read_sheet(path, sorted_items) for path in paths], 1)  # (items, raters, scales)
    report: dict[str, Any] = {"raters": len(paths), "turns": len(sorted_items) // len(systems)}
    for column, scale in enumerate(MAX_RATINGS):
        totals = dict(zip(systems, ratings[..., column].sum(1).reshape(len(systems), -1), strict=True))
        report[scale] = {
            "means": {name: float(total.mean() / len(paths)) for name, total in totals.items()},
            "fleiss_kappa": compute_fleiss_kappa(ratings[..., column]),
            "pairs": [
                {
                    "system": first,
                    "against": second,
                    "wins": int((totals[first] > totals[second]).sum()),
                    "ties": int((totals[first] == totals[second]).sum()),
                    "losses": int((totals[first] < totals[second]).sum()),
                }
                for first, second in combinations(systems, 2)
            ],
        }
    report["average"] = {
        name: sum(report[scale]["means"][name] for scale in MAX_RATINGS) / len(MAX_RATINGS) for name in systems
    }
    return report
