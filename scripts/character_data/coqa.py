"""Turn CoQA (Reddy et al., 2019) into dialogues whose persona is the passage."""

from collections.abc import Iterator

from lmedr.corpora import Dialogue, Utterance
from lmedr.corpora.questions import read_json_records

STYLE_TAG = "Style: short answers."  # The first fact, so that a persona without it gets the characters' style.
MAX_PASSAGE_LENGTH = 2200  # Characters. A longer passage leaves no room for the history.
MAX_QUESTIONS = 14
SOURCES = ("wikipedia", "gutenberg", "cnn")  # The licenses of the other passages exclude commercial use.


def format_answer(answer: str) -> str:
    """Write an answer span as a sentence."""
    text = "I don't know" if answer.lower() == "unknown" else answer.strip().rstrip(".")
    return f"{text[:1].upper()}{text[1:]}."


def read_coqa(path: str) -> Iterator[Dialogue]:
    """Read JSON Lines with `source`, `story`, `questions` and `answers`.

    `answers` is a list of strings, or has that list under `input_text`, as in the Hub dataset `stanfordnlp/coqa`.
    """
    for _, record in read_json_records(path):
        answers = record["answers"]["input_text"] if isinstance(record["answers"], dict) else record["answers"]
        utterances = []
        for question, answer in zip(record["questions"][:MAX_QUESTIONS], answers, strict=False):
            utterances += [Utterance("user", question), Utterance("assistant", format_answer(answer))]
        is_complete = all(utterance.text.strip(" .") for utterance in utterances)
        if record["source"] in SOURCES and len(record["story"]) < MAX_PASSAGE_LENGTH and is_complete:
            paragraphs = [line.strip() for line in record["story"].splitlines() if line.strip()]
            yield Dialogue((STYLE_TAG, *paragraphs), tuple(utterances))
