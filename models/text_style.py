"""The text conventions of a corpus, used to normalize user input to match a model's training text."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

PUNCTUATION = r'[.,!?;:()"]'
_TWO_LETTER_WORD = "ah|am|an|as|at|be|by|do|go|ha|he|hi|id|if|im|in|is|it|me|mr|my|no|of|oh|ok|on|or|so|to|tv|up|us|we"
# A top-level domain or a file extension. It excludes common words, so that `hi.how are you` is still split.
_NAME_SUFFIX = "|".join(
    [
        r"(?:co|com|org|net|ac|edu|gov)\.[a-z]{2}",
        "com|org|net|edu|gov|info|biz|dev|app|xyz",
        "txt|rtf|pdf|epub|docx?|xlsx?|pptx?|csv|tsv|jsonl?|ya?ml|toml|xml|ini|cfg|conf|env|log|tmp|bak",
        "html?|css|php|jsx|tsx|cpp|java|sql|exe|dll|apk|dmg|bin|iso|zip|tar|tgz|rar",
        "png|jpe?g|gif|svg|bmp|tiff?|heic|webp|webm|wav|ogg|flac|mov|avi|mkv",
        rf"(?!(?:{_TWO_LETTER_WORD}|ll|re|ve)\b)[a-z]{{2}}",  # `uk` and `py`, but not a mistyped `you.re`.
        r"[a-z]{1,3}\d[a-z]?",  # `mp3` and `m4a`.
    ]
)
_URL_TAIL = r"[^\s\"()]*[\w/]"
_PROTECTED_SPAN_PATTERNS = {
    "url": rf"(?:https?://|www\.){_URL_TAIL}",
    "email address": r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
    "degree": r"(?<![\w.])(?:(?:ph|ed|psy|pharm|th|sc|ll)\.[bdm]|[bdm]\.(?:sc|ed|eng|phil|tech|arch|mus))\b\.?",
    "host or file name": rf"(?<![\w-])(?<![\w-]\.)(?:[\w-]+\.)+(?:{_NAME_SUFFIX})\b(?::\d+)?(?:/{_URL_TAIL})?",
    "extension": rf"(?<![^\s(\"*])\.(?:{_NAME_SUFFIX})\b",
    "number": r"(?<!\d)\d+(?:[.,:]\d+)+",
    "fraction": r"(?<![^\s(\"$£€+=-])\.\d+",
    "initialism": r"(?<![a-z])(?:[a-z]\.){2,}",
}
# A span whose punctuation is not split. The pattern has no capturing group.
PROTECTED_SPAN = f"(?i:{'|'.join(_PROTECTED_SPAN_PATTERNS.values())})"
STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
CONTRACTION_SUFFIX = r"'(?:s|t|m|d|ll|re|ve)\b"


@dataclass(frozen=True)
class TextStyle:
    """A corpus's casing and punctuation conventions. The default style only normalizes whitespace.

    Args:
        lowercase: `hi` for `Hi`.
        spaced_punctuation: `pets ?` for `pets?`.
        split_contractions: `don 't` for `don't`, as in AVSD.
        attached_persona_stop: A persona sentence ends `goats.` although replies end `goats .`, as in PersonaChat.
    """

    lowercase: bool = False
    spaced_punctuation: bool = False
    split_contractions: bool = False
    attached_persona_stop: bool = False

    @classmethod
    def detect_style(cls, utterances: Iterable[str], persona_sentences: Iterable[str]) -> "TextStyle":
        """Detect the style in which nearly all of a corpus is written."""
        lines = list(utterances)
        facts = list(persona_sentences)
        text = "\n".join(lines)

        def is_dominant(pattern: str, alternative: str, corpus: str) -> bool:
            return len(re.findall(pattern, corpus)) > 9 * len(re.findall(alternative, corpus))

        # Writers who rarely punctuate may space their few marks, so a third of the lines must have a spaced mark.
        spaced_line_count = sum(bool(re.search(r"\w [.,!?]", line)) for line in lines)
        if 3 * spaced_line_count < len(lines) or not is_dominant(r"\w [.,!?]", r"\w[.,!?]", text):
            return cls()  # The corpus is not tokenized, so its casing is its speakers' own.
        return cls(
            lowercase=sum(line.islower() for line in lines) > 99 * sum(line != line.lower() for line in lines),
            spaced_punctuation=True,
            split_contractions=is_dominant(rf"\w {CONTRACTION_SUFFIX}", rf"\w{CONTRACTION_SUFFIX}", text),
            attached_persona_stop=is_dominant(r"(?m)\w\.$", r"(?m) \.$", "\n".join(facts)),
        )

    def normalize_text(self, text: str, persona: bool = False) -> str:
        """Convert `text` to this style. The conversion is idempotent."""
        if self.lowercase:
            text = text.lower()
        if self.spaced_punctuation:
            text = text.translate(STRAIGHT_QUOTES)
            text = re.sub(rf"({PROTECTED_SPAN})|{PUNCTUATION}", lambda match: match[1] or f" {match[0]} ", text)
        if self.split_contractions:
            text = re.sub(rf"(?<=\w){CONTRACTION_SUFFIX}", r" \g<0>", text)
        text = " ".join(text.split())
        if persona and self.attached_persona_stop:
            text = text.removesuffix(" .") + "." if text.endswith(" .") or text[-1:].isalnum() else text
        return text

    def detokenize_text(self, text: str) -> str:
        """Detokenize text in this style: `i'm a nurse .` becomes `I'm a nurse.`"""
        if self.split_contractions:
            text = re.sub(rf" ({CONTRACTION_SUFFIX})", r"\1", text)
        if self.spaced_punctuation:
            text = re.sub(r'" ([^"]+) "', r'"\1"', text)
            text = re.sub(r"(?<=\d) , (?=000\b)", ",", text)  # A tokenized corpus's thousands separator.
            text = re.sub(rf" (?=[.,!?;:)])(?!{PROTECTED_SPAN})", "", text).replace("( ", "(")
        return capitalize_sentences(text) if self.lowercase else text


def capitalize_sentences(text: str) -> str:
    """Capitalize `i` and each sentence's first letter, outside protected spans. An abbreviation ends no sentence."""
    span_ends = {span.end() for span in re.finditer(PROTECTED_SPAN, text)}

    def capitalize_match(match: re.Match[str]) -> str:
        follows_abbreviation = match["initial"] and match.start() - 1 in span_ends
        return match[0] if match["span"] or follows_abbreviation else match[0].upper()

    return re.sub(rf"(?P<span>{PROTECTED_SPAN})|\bi\b|(?P<initial>(?:^|(?<=[.!?] ))\w)", capitalize_match, text)


def join_contractions(text: str) -> str:
    """Join `I ' ll` and `I 'll` into `I'll`, with either a straight or a curly apostrophe."""
    return re.sub(r"(?i)(?<=\w) ?['’] ?(?=(?:s|t|m|d|ll|re|ve|clock)\b)|(?<=\bma) ?['’] ?(?=am\b)", "'", text)
