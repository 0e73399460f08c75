"""Read files and downloads as `Dialogue` and `EntailmentPair` records. This package does not import torch."""

from ..errors import InputError
from .reading import load_dialogues, load_pairs, read_dialogues, read_pairs
from .records import Dialogue, EntailmentPair, Turn, Utterance, turns_of

__all__ = [
    "Dialogue",
    "EntailmentPair",
    "InputError",
    "Turn",
    "Utterance",
    "load_dialogues",
    "load_pairs",
    "read_dialogues",
    "read_pairs",
    "turns_of",
]
