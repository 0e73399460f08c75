"""Read and write prediction files, and align predictions with the turns of a corpus."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import dropwhile
from pathlib import Path

from ..corpora.files import (
    enumerate_array_items,
    is_json,
    parse_fields,
    parse_list,
    parse_text,
    read_first_line,
    read_json_rows,
    read_lines,
    validate_text_length,
)
from ..corpora.records import UNDISCLOSED, Turn
from ..errors import InputError
from ..runtime.scores import TurnScore

TurnKey = tuple[str, int]  # The dialogue's id (or else its index), and the reply's position among its utterances.


@dataclass
class Prediction:
    reply: str
    key: TurnKey | None = None
    reference: str | None = None
    score: TurnScore | None = None
    nli_labels: list[int] | None = None  # +1, 0 or -1 for each persona fact.


def get_turn_keys(turns: Sequence[Turn]) -> list[TurnKey]:
    """Return each turn's key. The keys use dialogue ids only if every dialogue has a unique one."""
    ids = {turn.dialogue_index: turn.dialogue.id for turn in turns}
    has_unique_ids = None not in ids.values() and len(set(ids.values())) == len(ids)
    return [(str(turn.dialogue.id if has_unique_ids else turn.dialogue_index), turn.position) for turn in turns]


def write_predictions(path: Path, turns: Sequence[Turn], predictions: Sequence[Prediction]) -> None:
    """Write one JSON line per turn, with the reply beside its persona, query and reference."""
    with path.open("w", encoding="utf-8") as file:
        for turn, prediction in zip(turns, predictions, strict=True):
            print(json.dumps(_build_row(turn, prediction), ensure_ascii=False), file=file)


def _build_row(turn: Turn, prediction: Prediction) -> dict[str, object]:
    assert prediction.key is not None
    dialogue_id, position = prediction.key
    row: dict[str, object] = {
        "dialogue": dialogue_id,
        "position": position,
        "persona": turn.dialogue.persona,
        "query": turn.query,
        "reply": prediction.reply,
    }
    if turn.reply.text != UNDISCLOSED:
        row["reference"] = turn.reply.text
    if prediction.nli_labels is not None:
        labeled_facts = zip(turn.dialogue.persona, prediction.nli_labels, strict=True)
        row["contradicts"] = [fact for fact, label in labeled_facts if label == -1]
    return row | (asdict(prediction.score) if prediction.score else {})


def read_predictions(path: str) -> list[Prediction]:
    """Read `predictions.jsonl`, AVSD's result JSON, or a text file with one reply per line."""
    read_first_line(path)  # Rejects an empty file.
    if not is_json(path):
        return _read_text_predictions(path)
    predictions = []
    for location, value in read_json_rows(path):
        entries = value.get("dialogs") if isinstance(value, dict) else value
        rows = enumerate_array_items(location, entries) if isinstance(entries, list) else [(location, value)]
        predictions += [_parse_prediction(*row) for row in rows]
    if not predictions:
        raise InputError(f"{path}: contains no replies; pass a file of predictions")
    return predictions


def _read_text_predictions(path: str) -> list[Prediction]:
    lines = list(dropwhile(lambda line: not line, map(str.strip, read_lines(path))))
    indices = [int(match[1]) for line in lines if (match := re.match(r'"?(\d{1,9})"?[,;\t|]', line))]
    if len(indices) >= max(2, len(lines) - 2) and indices == list(range(indices[0], indices[0] + len(indices))):
        raise InputError(f"{path}: the lines are numbered, as in a table; pass only the replies, one per line")
    return [
        Prediction(validate_text_length(f"{path}, line {line_number}", line, "a reply"))
        for line_number, line in enumerate(lines, 1)
    ]


def _parse_prediction(location: str, value: object) -> Prediction:
    fields = parse_fields(location, {"reply": value} if isinstance(value, str) else value)
    if "image_id" in fields:
        exchanges = parse_list(location, fields.get("dialog"), "`dialog`")
        answer = parse_text(
            location, parse_fields(location, exchanges[-1] if exchanges else None).get("answer"), "`answer`"
        )
        if answer == UNDISCLOSED:
            raise InputError(f"{location}: the last answer is {UNDISCLOSED}; pass a system's answers, not the test set")
        return Prediction(answer, (parse_text(location, fields["image_id"], "`image_id`"), 2 * len(exchanges) - 1))
    prediction = Prediction(parse_text(location, fields.get("reply"), "`reply`"), reference=fields.get("reference"))
    validate_text_length(location, prediction.reply, "a reply")
    try:
        if "dialogue" in fields and "position" in fields:
            prediction.key = (str(fields["dialogue"]), int(fields["position"]))
        if "nll" in fields:
            hits = fields.get("hit"), fields.get("role_hit")
            prediction.score = TurnScore(float(fields["nll"]), int(fields["tokens"]), *hits)
    except (KeyError, TypeError, ValueError):
        raise InputError(f"{location}: `position`, `nll` and `tokens` must be numbers; fix or remove them") from None
    return prediction


def read_aligned_predictions(
    path: str, keys: Sequence[TurnKey], max_turns: int | None, ignore_position: bool = False
) -> list[Prediction]:
    """Read the predictions for `keys[:max_turns]`, matched by key if all have one, and otherwise by order.

    Args:
        path: The file of predictions.
        keys: The key of every turn in the data.
        max_turns: The number of turns to score, or `None` for all.
        ignore_position: Whether to match on the dialogue id alone.
    """
    predictions = read_predictions(path)
    expected_keys = keys[:max_turns]
    if any(prediction.key is None for prediction in predictions):
        while len(predictions) > len(expected_keys) and len(predictions) != len(keys) and not predictions[-1].reply:
            predictions.pop()
        if len(predictions) not in (len(keys), len(expected_keys)):
            raise InputError(
                f"{path}: has {len(predictions)} replies for {len(expected_keys)} turns; provide one per turn, "
                "or score only the first turns with --max_turns"
            )
        return predictions[:max_turns]

    def normalize_key(key: TurnKey | None) -> object:
        return key and (key[0] if ignore_position else key)

    valid_keys = set(map(normalize_key, keys))
    predictions_by_key = {}
    for prediction in predictions:
        key = normalize_key(prediction.key)
        if key not in valid_keys or key in predictions_by_key:
            problem = "is answered twice" if key in predictions_by_key else "is not in the data"
            raise InputError(f"{path}: {key} {problem}; pass the data that the replies were generated for")
        predictions_by_key[key] = prediction
    if missing_keys := [key for key in map(normalize_key, expected_keys) if key not in predictions_by_key]:
        raise InputError(
            f"{path}: has no reply for {missing_keys[0]} ({len(predictions_by_key)} replies for {len(expected_keys)} "
            "turns); provide one per turn, or score only the first turns with --max_turns"
        )
    return [predictions_by_key[normalize_key(key)] for key in expected_keys]
