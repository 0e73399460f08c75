"""Split a persona into facts for retrieval. The wording is never changed."""

import re
from collections.abc import Sequence

MAX_FACTS = 10_000
MAX_JOINED_FACT_LENGTH = 300  # Characters. Prose about `she` would otherwise become one fact of unbounded length.
# Excludes the period of a title or an initial.
NOT_ABBREVIATION = r"(?<!\bMr\.)(?<!\bMrs\.)(?<!\bMs\.)(?<!\bDr\.)(?<!\bSt\.)(?<!\bProf\.)(?<!\b[A-HJ-Z]\.)"
CASED_BOUNDARY = r"""(?:(?<=[.!?])|(?<=[.!?]["”')]))\s+(?=["“(]?[A-Z\d])"""
LOWER_CASE_BOUNDARY = r"(?:(?<=[a-z]{2}[.!?])|(?<=\s[.!?]))\s+(?![.!?])"
SENTENCE_BOUNDARY = re.compile(rf"{NOT_ABBREVIATION}(?:{CASED_BOUNDARY}|{LOWER_CASE_BOUNDARY})")
LEADING_PRONOUN = re.compile(r"(?i)(he|she|it|they|his|her|its|their)\b")
LIST_BULLET = re.compile(r"^[-*•] ")


def split_sentences(text: str) -> list[str]:
    return [sentence for sentence in SENTENCE_BOUNDARY.split(" ".join(text.split())) if sentence]


def extract_facts(lines: Sequence[str], name: str | None = None) -> list[str]:
    """Return the distinct sentences of `lines`. One that starts with a pronoun is joined to its predecessor.

    Args:
        lines: The persona, with a fact or a paragraph in each line.
        name: The character's name, which becomes the first fact.
    """
    paragraphs = [split_sentences(LIST_BULLET.sub("", line)) for line in lines]
    if (sentence_count := sum(map(len, paragraphs))) > MAX_FACTS:
        raise ValueError(f"a persona can have at most {MAX_FACTS:,} facts, and this one has {sentence_count:,}")
    facts = [f"My name is {name}."] if name else []
    for paragraph in paragraphs:
        for index, sentence in enumerate(paragraph):
            if index and LEADING_PRONOUN.match(sentence) and len(facts[-1]) < MAX_JOINED_FACT_LENGTH:
                facts[-1] += f" {sentence}"
            else:
                facts.append(sentence)
    return list(dict.fromkeys(facts))
