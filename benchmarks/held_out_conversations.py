"""Print the conversations of held_out_conversations.yaml as JSON Lines, one row per turn.

Usage: python benchmarks/held_out_conversations.py > held_out.jsonl
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

# Regular expressions that replace the `<name>` placeholders in `expect` and `forbid`, and in each other.
SHARED_PATTERNS = {
    # The start of a reply, followed by an optional action in asterisks and up to three interjections.
    "start": r"^\W*(?:\*[^*]*\*\W*)?(?:(?:oh|ah|well|hm+|(?:ha)+|lol|um|uh|why|sorry|actually|alas)\W+){0,3}",
    "yes": (
        r"<start>(?:yes|yeah|yea|yep|yup|aye|sure|correct|indeed|exactly|affirmative|of course|certainly|absolutely"
        r"|definitely|that['’]s (?:right|correct)|that is (?:right|correct)|you['’]re right|you bet)\b(?! not\b)"
    ),
    "no": (
        r"<start>(?:no(?! (?:problem|worries|charge|toll|doubt|need|cost|fee|idea|clue))|nope|nah|nay|negative|never"
        r"|not (?:really|quite|a chance)|(?:i['’]m )?afraid not|(?:absolutely|certainly|of course) not)\b"
    ),
    "affirmation": (
        r"<yes>|\b(?:yes|yep|yup|aye|indeed|of course(?! not))\b"
        r"|<start>(?:i|we|it|he|she|they|you) (?:sure |certainly )?(?:do|does|did|can|am|is|are|would)(?:[.,!]|$)"
        r"|\b(?:it['’]s|that['’]s|it is|quite) true"
    ),
    "consent": (
        r"<affirmation>|\b(?:sure(?! (?:if|what|about))|ok|okay|gladly|happily"
        r"|(?:happy|glad|love|delighted|honou?red) to|pleasure|no problem|you got it|will do|count me in|i['’]m in"
        r"|done|very well|here(?:['’]s| is| goes)|i['’]ll (?:add|help|bring|be there|put))\b(?<!not sure)"
    ),
    "refusal": (
        r"<no>|\b(?:can['’]?t|cannot|can not|unable to|not able to|won['’]?t|will not|never|refuse|decline|forbid\w*"
        r"|not (?:allowed|permitted|possible|happening|a chance|under|in here|on my|in my)"
        r"|(?:don['’]?t|do not|may not) (?:give|do|take|accept|offer|allow|share|reveal|buy|sign|write|open|watch"
        r"|touch|deal|lend|carry)|no (?:way|chance|deal|discounts?)|against (?:the|my|our)|out of the question"
        r"|afraid not)\b"
    ),
    "unknown": (
        r"(?:n['’]?t|\bnot|cannot|never) (?:\w+ ){0,2}(?:know|knew|sure|certain|say|said|tell|told|recall|remember"
        r"|count\w*|ask\w*|check\w*|heard|learn\w*|measured|aware|listed|available)\b"
        r"|\bno (?:idea|clue|info\w*|record|data|details)|(?:n['’]?t|\bnot) (?:have|got) (?:\w+ ){0,3}"
        r"(?:info\w*|data|figures?|numbers?|details?|records?|access|clue|idea|that)\b|dunno|\bidk\b|unsure|unknown"
        r"|beats me|who knows|lost count|escapes me|forg[eo]t|wish i knew|your guess|not in my|haven['’]t the"
    ),
    "number": (
        r"\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty|thirty|forty|fifty|sixty"
        r"|seventy|eighty|ninety|dozen|hundred|thousand|million|billion)\b"
    ),
    "name": r"\b(?:name (?:is|was)|name['’]s|named|called|try|go see) (?-i:[A-Z][a-z]+)",
}


def expand_pattern(pattern: str) -> str:
    """Replace each placeholder in `pattern` with its entry in `SHARED_PATTERNS`, recursively."""
    return re.sub(r"<(\w+)>", lambda match: f"(?:{expand_pattern(SHARED_PATTERNS[match[1]])})", pattern)


def generate_rows(character: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield one row per turn of `character`. The assistant messages in each history are the reference replies."""
    history = [{"role": "system", "content": character["persona"]}]
    for turn in character["turns"]:
        messages = [*history, {"role": "user", "content": turn["user"]}]
        patterns = {field: expand_pattern(turn[field]) if field in turn else None for field in ("expect", "forbid")}
        yield {"messages": messages, "reference": turn["reference"], "kind": turn["kind"], **patterns}
        history = [*messages, {"role": "assistant", "content": turn["reference"]}]


def main() -> None:
    for character in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text(encoding="utf-8")):
        for row in generate_rows(character):
            print(json.dumps(row))


if __name__ == "__main__":
    main()
