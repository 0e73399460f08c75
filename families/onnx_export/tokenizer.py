"""The files of a stock tokenizer whose chat template produces the token ids of `LmedrTokenizer`."""

import json
import sys
from pathlib import Path
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from ...models.text_style import CONTRACTION_SUFFIX, PROTECTED_SPAN, PUNCTUATION, STRAIGHT_QUOTES, TextStyle
from ...models.tokenization import LmedrTokenizer
from ...models.tokenization_utils import SILENCE

# Special tokens are matched before normalization. The template writes each `<` of a message with a tab, which no
# sentence otherwise contains, and the normalizer removes the tab. So a special token in a message is encoded as text.
ESCAPED_BRACKET = "<\t"
SPECIAL_TOKEN_NAMES = ("bos_token", "eos_token", "pad_token", "unk_token", "mask_token")


def build_tokenizer_files(tokenizer: LmedrTokenizer, default_persona: str) -> dict[str, str]:
    """Return the contents of `tokenizer.json` and `tokenizer_config.json`, by file name."""
    config = {
        "tokenizer_class": "TokenizersBackend",
        "model_max_length": tokenizer.model_max_length,
        "clean_up_tokenization_spaces": False,
        **{name: getattr(tokenizer, name) for name in SPECIAL_TOKEN_NAMES},
        "chat_template": build_chat_template(tokenizer.style, tokenizer.max_history, default_persona),
    }
    return {"tokenizer.json": build_backend_json(tokenizer), "tokenizer_config.json": json.dumps(config, indent=1)}


def build_backend_json(tokenizer: LmedrTokenizer) -> str:
    """Serialize the backend of `tokenizer`, with the steps of its `TextStyle` that need regular expressions."""
    style = tokenizer.style
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    steps = [normalizers.Replace(ESCAPED_BRACKET, "<")]
    if style.spaced_punctuation:
        steps += [normalizers.Replace(chr(curly), chr(straight)) for curly, straight in STRAIGHT_QUOTES.items()]
    if style.split_contractions:
        steps.append(normalizers.Replace(Regex(rf"(?<=\w)(?={CONTRACTION_SUFFIX})"), " "))
    backend.normalizer = normalizers.Sequence(steps)
    if style.spaced_punctuation:  # Split into words and punctuation marks, and start each with a space.
        word_pattern = rf"(?:(?:{PROTECTED_SPAN}|(?!{PUNCTUATION})[^ ])+|{PUNCTUATION})"
        if style.attached_persona_stop:
            word_pattern += r"(?:\.$)?"
        split_words = pre_tokenizers.Split(Regex(word_pattern), "removed", invert=True)
        backend.pre_tokenizer = pre_tokenizers.Sequence([split_words, pre_tokenizers.ByteLevel(add_prefix_space=True)])
    fields = json.loads(backend.to_str())
    for token in fields["added_tokens"]:
        token["normalized"] = False
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":"))


def build_chat_template(style: TextStyle, max_history: int, default_persona: str) -> str:
    """Prepend the definitions of its constants to `chat_template.jinja`."""
    whitespace = list(filter(str.isspace, map(chr, range(sys.maxunicode + 1))))  # JavaScript's set is different.
    constants = {
        "DEFAULT_PERSONA": default_persona,
        "MAX_HISTORY": max_history,
        "LOWERCASE": style.lowercase,
        "ATTACHED_PERSONA_STOP": style.attached_persona_stop,
        "SILENCE": SILENCE,
        "ESCAPED_BRACKET": ESCAPED_BRACKET,
        "WHITESPACE": [character for character in whitespace if character != " "],
        "LINE_BREAKS": [character for character in whitespace if character.splitlines() == [""]],
    }
    definitions = [f"{{%- set {name} = {format_literal(value)} -%}}\n" for name, value in constants.items()]
    return "".join(definitions) + Path(__file__).with_name("chat_template.jinja").read_text("utf-8")


def format_literal(value: Any) -> str:
    """Format `value` as a Jinja literal, without the `\\u` escapes that transformers.js rejects."""
    if isinstance(value, list):
        return f"[{', '.join(map(format_literal, value))}]"
    if isinstance(value, str):
        escapes = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "\r": r"\r"})
        return f'"{value.translate(escapes)}"'
    return json.dumps(value)
