"""Single-character training: resolve the persona to save, and restrict each turn to its retrieved context."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from itertools import count
from typing import Any

from ..corpora import Dialogue, Turn, Utterance
from ..corpora.character_cards import read_character
from ..errors import InputError
from ..models.generation import ReplyGenerator
from ..models.tokenization_utils import build_system_message
from ..runtime.loading import load_config_dict
from .checkpoints.run_directory import RunDirectory

# The utterances before a turn that retrieval searches. The limit bounds the cost per turn in a long dialogue.
MAX_RETRIEVAL_UTTERANCES = 200


@dataclass
class SavedCharacter:
    persona: str  # One fact per line.
    greeting: str | None

    def compute_digest(self) -> str:
        return hashlib.sha256(json.dumps(astuple(self)).encode()).hexdigest()[:16]


def resolve_character(
    persona_file: str | None, dialogues: Sequence[Dialogue], source_config: Mapping[str, Any]
) -> SavedCharacter | None:
    """Return the character of `persona_file`, else the one that all `dialogues` share, else the source model's."""
    if persona_file:
        profile = read_character(persona_file)
        return SavedCharacter("\n".join(profile.facts), next(iter(profile.greetings), None))
    source_persona = source_config.get("persona")
    personas = {dialogue.persona for dialogue in dialogues if dialogue.persona}
    if len(personas) == 1 and (shared_persona := "\n".join(*personas)) != source_persona:
        return SavedCharacter(shared_persona, None)
    return SavedCharacter(source_persona, source_config.get("greeting")) if source_persona else None


def load_format_1_character(persona_file: str, run_directory: RunDirectory, overwrite: bool) -> SavedCharacter | None:
    """Return the character that a run in format 1 read from a card, or `None` for any other run.

    Format 1 rewrote a card's facts in the first person, so reading the card again would change the run's data.
    """
    record = run_directory.read_record()
    if record is None or record["run_format"] != 1 or (overwrite and record["finished"]):
        return None
    directories = [run_directory.path] if record["finished"] else run_directory.list_complete_checkpoints()
    if not directories or not (directories[-1] / "config.json").exists() or not read_character(persona_file).name:
        return None
    config = load_config_dict(str(directories[-1]))
    return SavedCharacter(config["persona"], config.get("greeting")) if config.get("persona") else None


def apply_retrieval(turns: Sequence[Turn], reply_generator: ReplyGenerator) -> list[Turn]:
    """Replace each turn whose context retrieval changes by a new dialogue that contains the retrieved context."""
    unused_dialogue_indices = count(1 + max((turn.dialogue_index for turn in turns), default=0))
    retrieved_turns = []
    for turn in turns:
        utterances = turn.get_recent_utterances(MAX_RETRIEVAL_UTTERANCES)
        history = [{"role": utterance.role, "content": utterance.text} for utterance in utterances]
        try:
            context = reply_generator.build_context([build_system_message(turn.dialogue.persona), *history])
        except ValueError as error:
            raise InputError(f"dialogue {turn.dialogue_index + 1}: {error}; shorten it") from None
        if tuple(context.facts) != turn.dialogue.persona or context.history != history:
            prefix = [Utterance(message["role"], message["content"], is_learned=False) for message in context.history]
            reply = Utterance("assistant", turn.reply.text, turn.reply.distractors)
            turn = Turn(Dialogue(tuple(context.facts), (*prefix, reply)), next(unused_dialogue_indices), len(prefix))
        retrieved_turns.append(turn)
    return retrieved_turns
