"""DSTC7-AVSD: its six-reference file, its result format and its official scorer."""

import shutil
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from ...corpora.archives import list_zip_members
from ...corpora.files import is_json, parse_fields, parse_list, parse_text, read_json_rows
from ...corpora.records import UNDISCLOSED, Turn
from ...errors import InputError
from ...utils.atomic_io import format_json
from .bootstrap import Statistic, build_mean_statistic
from .convai2 import build_corpus_bleu_statistic


def validate_scorer_installed() -> None:
    """Raise an `InputError` if pycocoevalcap or Java is missing."""
    if find_spec("pycocoevalcap") is None:
        raise InputError('the AVSD scorer is not installed; run `pip install ".[avsd]"` in the lmedr checkout')
    if shutil.which("java") is None:
        raise InputError(
            "the AVSD scorer needs Java on PATH; install it with `apt-get install default-jre-headless`, "
            "`brew install openjdk` or `conda install -c conda-forge openjdk`"
        )


def is_reference_file(path: str) -> bool:
    if not Path(path).is_file() or list_zip_members(path) or not is_json(path):
        return False
    location, value = next(read_json_rows(path))
    return isinstance(value, dict) and "annotations" in parse_fields(location, value)


def read_references(path: str) -> dict[tuple[str, int], list[str]]:
    """Read the references of each scored answer, keyed by the video id and the answer's position in the dialogue."""
    fields = parse_fields(*next(read_json_rows(path))) if is_json(path) else {}
    if "images" not in fields or "annotations" not in fields:
        raise InputError(f"{path}: has no `images` and `annotations`; pass AVSD's six-reference file")
    references: dict[str, tuple[int, list[str]]] = {}
    captions_by_image_id: dict[str, list[str]] = {}
    for image in (parse_fields(path, image) for image in parse_list(path, fields["images"], "`images`")):
        video_id, _, turn_index = parse_text(path, image.get("name"), "an image's `name`").rpartition("_")
        if not turn_index.isdecimal() or video_id in references:
            raise InputError(f"{path}: the name {image['name']!r} is not a unique <image_id>_<turn>; fix it")
        references[video_id] = (int(turn_index), captions_by_image_id.setdefault(str(image.get("id")), []))
    for annotation in (
        parse_fields(path, annotation) for annotation in parse_list(path, fields["annotations"], "`annotations`")
    ):
        caption = parse_text(path, annotation.get("caption"), "a `caption`")
        if caption != UNDISCLOSED:
            captions_by_image_id.get(str(annotation.get("image_id")), []).append(caption)
    if unreferenced_ids := [video_id for video_id, (_, captions) in references.items() if not captions]:
        raise InputError(f"{path}: {unreferenced_ids[0]} has no disclosed reference; pass AVSD's six-reference file")
    return {(video_id, 2 * turn_index + 1): captions for video_id, (turn_index, captions) in references.items()}


def write_answers(path: Path, turns: Sequence[Turn], answers: Sequence[str]) -> None:
    """Write each dialogue up to its generated answer, in the challenge's result format."""
    dialogs = []
    for turn, answer in zip(turns, answers, strict=True):
        texts = [*(utterance.text for utterance in turn.dialogue.utterances[: turn.position]), answer]
        exchanges = [
            {"answer": reply, "question": query} for query, reply in zip(texts[::2], texts[1::2], strict=False)
        ]
        dialogs.append({"image_id": turn.dialogue.id, "dialog": exchanges})
    path.write_text(format_json({"dialogs": dialogs}), "utf-8")


def compute_avsd_statistics(answers: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, Statistic]:
    """Compute BLEU-1 to 4, METEOR, ROUGE-L and CIDEr as the official script does."""
    validate_scorer_installed()
    from pycocoevalcap.bleu.bleu_scorer import BleuScorer
    from pycocoevalcap.cider.cider import Cider
    from pycocoevalcap.meteor.meteor import Meteor
    from pycocoevalcap.rouge.rouge import Rouge

    # The official script's stop word "." acts as a regular expression, and so drops every one-character token of
    # an answer, though not of a reference. Published results include this effect.
    hypotheses = _tokenize_groups([[" ".join(word for word in answer.split() if len(word) > 1)] for answer in answers])
    tokenized_references = _tokenize_groups(references)
    bleu = BleuScorer(n=4)
    for key in tokenized_references:
        bleu += (hypotheses[key][0], tokenized_references[key])
    counts = np.array(
        [
            [
                sentence_counts["testlen"],
                _get_closest_reference_length(sentence_counts),
                *sentence_counts["correct"],
                *sentence_counts["guess"],
            ]
            for sentence_counts in bleu.ctest
        ],
        float,
    )
    statistics = {f"bleu_{n}": build_corpus_bleu_statistic(counts, n) for n in range(1, 5)}
    # METEOR pools its counts inside Java. Its sentence scores, rescaled to the pooled score, give the variance.
    meteor, sentence_scores = Meteor().compute_score(tokenized_references, hypotheses)
    statistics["meteor"] = build_mean_statistic(np.array(sentence_scores) * meteor / (np.mean(sentence_scores) or 1))
    statistics["rouge_l"] = build_mean_statistic(Rouge().compute_score(tokenized_references, hypotheses)[1])
    statistics["cider"] = build_mean_statistic(Cider().compute_score(tokenized_references, hypotheses)[1])
    return statistics


def _tokenize_groups(groups: Sequence[Sequence[str]]) -> dict[int, list[str]]:
    from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

    # The Java tokenizer reads one text per line, so a text must be non-empty and have no line break.
    captions = {key: [{"caption": " ".join(text.split()) or "."} for text in texts] for key, texts in enumerate(groups)}
    tokenized_groups = PTBTokenizer().tokenize(captions)
    if [len(texts) for texts in tokenized_groups.values()] != [len(texts) for texts in groups]:
        raise InputError("the Java tokenizer failed; check that `java -version` works")
    return tokenized_groups


def _get_closest_reference_length(counts: dict) -> int:
    return min(counts["reflen"], key=lambda length: (abs(length - counts["testlen"]), length))
