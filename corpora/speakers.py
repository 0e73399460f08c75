"""Map speaker names and role aliases to the roles `system`, `user` and `assistant`."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from .files import format_excerpt, parse_text

ROLE_ALIASES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "chatgpt", "bot", "model"], "assistant"),
    **dict.fromkeys(["system", "persona", "developer"], "system"),
}
# A note after a speaker in a script, such as `(CONT'D)` or `[aside]`. A number in brackets is part of the name.
EXTENSION = r"\s?[(（\[](?!\d+[)）\]])[^()（）\[\]]{0,100}[)）\]]"
BARE_EXTENSION = r"\s(?:cont['’]d\.?|v\.o\.?|o\.[sc]\.?)"
EXTENSIONS_PATTERN = re.compile(rf"(?:{EXTENSION}|{BARE_EXTENSION}){{1,3}}[\s.:]{{0,3}}$", re.IGNORECASE)


def normalize_name(name: str) -> str:
    """Normalize the case, Unicode form and trailing punctuation of `name`: `ILKA:` and `Ilka.` become `ilka`."""
    return unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".:") or name


def escape_account_name(name: Any, character: str | None) -> Any:
    """Keep the messages of a chat account named `System` or `Developer` from being read as the persona."""
    normalized_name = normalize_name(str(name))
    is_character = character is not None and normalized_name == normalize_name(character)
    return f"@{name}" if ROLE_ALIASES.get(normalized_name) == "system" and not is_character else name


def remove_extension(speaker: str) -> str:
    """Remove a script's extensions from `speaker`: `ILKA (V.O.) (CONT'D)` becomes `ILKA`."""
    return EXTENSIONS_PATTERN.sub("", speaker).strip() or speaker


@dataclass
class RoleResolver:
    """A mapping from speakers to roles. If `character` is set, it is the assistant and other speakers are the user."""

    character: str | None = None

    def is_declared(self, speaker: str) -> bool:
        """Return whether `speaker` is `character` or, if that is unset, a role alias."""
        name = normalize_name(speaker)
        return name in ROLE_ALIASES if self.character is None else name == normalize_name(self.character)

    def resolve_role(self, location: str, speaker: Any) -> str:
        name = normalize_name(parse_text(location, speaker, "the role"))
        if not name:
            raise InputError(f"{location}: the role is empty; set it, or remove the row if it is not an utterance")
        if self.character is not None:
            other_role = "system" if ROLE_ALIASES.get(name) == "system" else "user"
            return "assistant" if self.is_declared(name) else other_role
        if name not in ROLE_ALIASES:
            raise InputError(
                f"{location}: unknown role {format_excerpt(speaker)}; use system, user and assistant, "
                "or select the assistant with --character"
            )
        return ROLE_ALIASES[name]

    def validate_speakers(self, speaker_entries: Iterable[tuple[str, Any]]) -> None:
        """Raise an `InputError` that lists the speakers unless the assistant can be identified among them."""
        name_entries = [(location, str(speaker).strip()) for location, speaker in speaker_entries if speaker]
        counts = Counter(name for _, name in name_entries)
        speaker_summary = ", ".join(f"{format_excerpt(name)} ({count})" for name, count in counts.most_common(10))
        if self.character is None:
            for location, name in name_entries:
                if normalize_name(name) not in ROLE_ALIASES:
                    raise InputError(
                        f"{location}: unknown role {format_excerpt(name)}; "
                        f"select the assistant with --character from {speaker_summary}"
                    )
        elif name_entries and normalize_name(self.character) not in map(normalize_name, counts):
            raise InputError(
                f"{name_entries[0][0]}: no speaker is named {format_excerpt(self.character)}; "
                f"the speakers are {speaker_summary}"
            )
