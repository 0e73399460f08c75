"""Read interview questions and Dialogue NLI ranking sets, whose protocols need no NLI classifier."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import InputError
from .files import (
    Row,
    enumerate_array_items,
    find_ignored_fields,
    format_excerpt,
    log_ignored_fields,
    parse_fields,
    parse_list,
    parse_text,
    read_json_rows,
)
from .messages import parse_texts
from .speakers import ROLE_ALIASES

CANDIDATE_KINDS = ("neg", "similar", "rand")
MAX_CANDIDATES_PER_KIND = 10

Messages = list[dict[str, str]]


@dataclass
class Question:
    """A conversation that ends in a question. A correct reply matches `expect` and does not match `forbid`.

    A turn without `expect` is not scored. It has a `reference` reply, for a reader to compare with.
    """

    messages: Messages
    expect: re.Pattern[str] | None
    forbid: re.Pattern[str] | None
    kind: str | None
    reference: str | None

    def is_answered_by(self, reply: str) -> bool | None:
        if self.expect is None:
            return None
        return bool(self.expect.search(reply)) and not (self.forbid and self.forbid.search(reply))


@dataclass
class RankingTurn:
    """A conversation and its candidates, reference first. Each of `kinds` is `label`, `neg`, `similar` or `rand`."""

    messages: Messages
    candidates: list[str]
    kinds: list[str]


def read_json_records(source: str) -> Iterator[Row]:
    """Yield the records of a JSON or JSON Lines file, or of every non-hidden file in a directory."""
    paths = sorted(Path(source).glob("[!.]*")) if Path(source).is_dir() else [Path(source)]
    for path in paths:
        for location, value in read_json_rows(path):
            yield from enumerate_array_items(location, value) if isinstance(value, list) else [(location, value)]


def read_questions(source: str) -> list[Question]:
    """Read the interview questions in the file or directory `source`."""
    questions = []
    ignored_fields: set[str] = set()
    for location, value in read_json_records(source):
        fields = parse_fields(location, value)
        messages = [
            _parse_message(location, message) for message in parse_list(location, fields.get("messages"), "`messages`")
        ]
        if not messages or messages[-1]["role"] != "user":
            raise InputError(f"{location}: `messages` must end with the user's question; add it")
        expect = _compile_pattern(location, fields.get("expect"), "`expect`")
        forbid = _compile_pattern(location, fields.get("forbid"), "`forbid`")
        reference = parse_text(location, fields.get("reference", ""), "`reference`") or None
        if expect is None and (forbid is not None or reference is None):
            raise InputError(f"{location}: `expect` is missing; add the words that a correct reply contains")
        ignored_fields |= find_ignored_fields(fields, ["messages"], ["expect"], ["forbid"], ["kind"], ["reference"])
        kind = parse_text(location, fields.get("kind", ""), "`kind`") or None
        questions.append(Question(messages, expect, forbid, kind, reference))
    if not any(question.expect for question in questions):
        raise InputError(f"{source}: contains no question; provide JSON Lines with `messages` and `expect`")
    log_ignored_fields(source, ignored_fields)
    return questions


def _parse_message(location: str, value: Any) -> dict[str, str]:
    fields = parse_fields(location, value)
    role = parse_text(location, fields.get("role"), "a message's role").lower()
    if role not in ROLE_ALIASES:
        raise InputError(f"{location}: unknown role {format_excerpt(role)}; use system, user and assistant")
    return {"role": ROLE_ALIASES[role], "content": parse_text(location, fields.get("content"), "a message's content")}


def _compile_pattern(location: str, value: Any, description: str) -> re.Pattern[str] | None:
    """Compile `value` to a case-insensitive pattern, or return `None` if it is empty.

    A string matches as whole words, and also as a regular expression if it contains metacharacters. A list holds
    literal alternatives.
    """
    if value in (None, "", []):
        return None
    texts = [
        parse_text(location, alternative, description)
        for alternative in (value if isinstance(value, list) else [value])
    ]
    alternatives = [rf"(?<!\w){re.escape(text)}(?!\w)" for text in texts if text]
    if isinstance(value, str) and re.search(r"[\\|^\[(?*]", value):
        alternatives.insert(0, value)
    try:
        return re.compile("|".join(alternatives), re.IGNORECASE) if alternatives else None
    except re.error as error:
        raise InputError(
            f"{location}: {description} is not a valid pattern ({error}); put literal text in a list"
        ) from None


def read_ranking_turns(source: str) -> list[RankingTurn]:
    """Read the Dialogue NLI ranking sets in the file or directory `source`."""
    turns = []
    ignored_fields: set[str] = set()
    for location, value in read_json_records(source):
        fields = parse_fields(location, value)
        persona = parse_texts(location, fields.get("persona"), "`persona`")
        history = parse_texts(location, fields.get("prefix"), "`prefix`")
        messages = [{"role": "system", "content": "\n".join(persona)}]
        for position, text in enumerate(history):  # The last utterance is the query.
            messages.append({"role": "user" if (len(history) - position) % 2 else "assistant", "content": text})
        candidate_fields = parse_fields(location, fields.get("candidates"))
        ignored_fields |= find_ignored_fields(fields) - {"persona", "prefix", "candidates"} | find_ignored_fields(
            candidate_fields
        ) - {"label", *CANDIDATE_KINDS}
        candidates_by_kind = {
            "label": parse_texts(location, candidate_fields.get("label"), "the candidate `label`")[:1]
        }
        for kind in CANDIDATE_KINDS:
            candidates_by_kind[kind] = parse_texts(location, candidate_fields.get(kind), f"the candidates `{kind}`")[
                :MAX_CANDIDATES_PER_KIND
            ]
        if not candidates_by_kind["label"]:
            raise InputError(f"{location}: the candidate `label` is empty; add the reference reply")
        kinds = [kind for kind, texts in candidates_by_kind.items() for _ in texts]
        turns.append(RankingTurn(messages, [text for texts in candidates_by_kind.values() for text in texts], kinds))
    if not turns:
        raise InputError(f"{source}: contains no turn; pass a Dialogue NLI ranking set, or a directory of them")
    log_ignored_fields(source, ignored_fields)
    return turns
