"""Restoration of the casing and spelling of names in a lowercase model's reply."""

import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches

from .personas import split_sentences
from .text_style import PROTECTED_SPAN

# A protected span, such as `Ph.D.` or `README.md`, is one word.
WORD_PATTERN = re.compile(rf"{PROTECTED_SPAN}|[^\W\d_][\w-]*(?:'(?!s\b|m\b|d\b|t\b|ll\b|re\b|ve\b)\w+)?")
# Words that are rarely names, even if capitalized. They keep their capital only inside a multiword name.
STOP_WORDS = {"i", "a", "an", "the", "will", "may", "hope", "so", "no", "yes", "oh", "ok", "us", "it", "am", "pm"}
STOP_WORDS |= {"hi", "hello", "hey", "my", "your", "is", "are", "was", "does", "do", "did"}
STOP_WORDS |= {"and", "but", "in", "at", "to"}
MIN_NAME_SIMILARITY = 0.8  # The `difflib` ratio, from 0 to 1, at which a rare word counts as a misspelled name.


def extract_names(texts: Iterable[str], is_common: Callable[[str], bool]) -> dict[str, str]:
    """Map the lowercase form of each single-word and multiword name in `texts` to its original form.

    A capitalized first word of a sentence counts as a name only if it is not common, or if another name follows it.
    """
    names: dict[str, str] = {}
    lowercase_words = set()
    for sentence in (sentence for text in texts for sentence in split_sentences(text)):
        if sentence.isupper():  # All-caps text has no casing information.
            continue
        words = list(WORD_PATTERN.finditer(sentence))
        lowercase_words |= {word[0] for word in words if word[0].islower()}
        for span in find_capitalized_spans(words):
            starts_sentence = span[0] is words[0]
            if starts_sentence and span[0][0].lower() in STOP_WORDS:
                span = span[1:]
                starts_sentence = False
            if len(span) > 1:
                phrase = sentence[span[0].start() : span[-1].end()]
                names.setdefault(phrase.lower(), phrase)
            is_single_name = len(span) == 1 and not starts_sentence
            for word in span:
                if is_single_name or not is_common(word[0].lower()) or not word[0][1:].islower():
                    names.setdefault(word[0].lower(), word[0])
    return {key: name for key, name in names.items() if key not in STOP_WORDS and key not in lowercase_words}


def find_capitalized_spans(words: list[re.Match[str]]) -> list[list[re.Match[str]]]:
    """Group the words that contain a capital into spans whose words are separated by single spaces."""
    spans: list[list[re.Match[str]]] = []
    for word in words:
        if word[0] == word[0].lower() or word[0] == "I":
            continue
        if spans and word.string[spans[-1][-1].end() : word.start()] == " ":
            spans[-1].append(word)
        else:
            spans.append([word])
    return spans


def restore_casing(reply: str, sources: Iterable[str], is_common: Callable[[str], bool]) -> str:
    """Rewrite each name in `reply` as it appears in `sources`, also correcting near misspellings."""
    sources = list(sources)
    names = extract_names(sources, is_common)
    plain_names = [name for name in names if not re.search(PROTECTED_SPAN, name)]
    source_words = {word.lower() for text in sources for word in WORD_PATTERN.findall(text)}

    def correct_spelling(match: re.Match[str]) -> str:
        word = match[0].lower()
        if word in source_words or len(word) < 4 or re.fullmatch(PROTECTED_SPAN, word) or is_common(word):
            return match[0]
        return next(iter(get_close_matches(word, plain_names, 1, MIN_NAME_SIMILARITY)), match[0])

    reply = WORD_PATTERN.sub(correct_spelling, reply)
    for lowercase_name in sorted(names, key=len):  # Longer names are substituted last, so they take precedence.
        if lowercase_name in reply.lower():
            pattern = rf"(?i)(?<![\w@./]){re.escape(lowercase_name)}(?![\w@]|\.\w)"
            reply = re.sub(pattern, names[lowercase_name].replace("\\", r"\\"), reply)
    return reply
