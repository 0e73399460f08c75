"""Split dialogues into windows, the spans that the one-pass encoder encodes in a single forward pass.

Within a window, each turn's input is a prefix of the next turn's, so the last input contains all the others. A window
ends where the tokenizer would drop the oldest utterances to satisfy `max_history` or the length limit.
"""

from dataclasses import dataclass, field

from ..corpora.encoded import EncodedTurns

OVERLAP_EXCHANGES = 2  # The exchanges of history before the query of a window's first turn.


@dataclass
class WindowAssignment:
    """For each turn, the index of its window and the position in the dialogue at which that window starts."""

    window_indices: list[int] = field(default_factory=list)
    start_positions: list[int] = field(default_factory=list)


def assign_windows(turns: EncodedTurns) -> WindowAssignment:
    """Assign each turn to exactly one window. If both speakers' turns are trained on, each has separate windows."""
    windows = WindowAssignment()
    window_count = 0
    overlap_exchanges = min(OVERLAP_EXCHANGES, turns.tokenizer.max_history // 2)  # At most half of a short history.
    last_turn_by_role: dict[str, tuple[int, list[int]]] = {}  # The turn's index and input ids, in this dialogue.
    for index, turn in enumerate(turns.turns):
        if index and turn.dialogue_index != turns.turns[index - 1].dialogue_index:
            last_turn_by_role = {}
        previous_index, previous_ids = last_turn_by_role.get(turn.reply.role, (None, []))
        token_ids = (
            [] if previous_index is None else turns.build_input_ids(index, windows.start_positions[previous_index])
        )
        if previous_index is not None and token_ids[: len(previous_ids)] == previous_ids:
            windows.window_indices.append(windows.window_indices[previous_index])
            windows.start_positions.append(windows.start_positions[previous_index])
        else:
            start_position = max(0, turn.position - 1 - 2 * overlap_exchanges)
            windows.window_indices.append(window_count)
            windows.start_positions.append(start_position)
            window_count += 1
            token_ids = turns.build_input_ids(index, start_position)
        last_turn_by_role[turn.reply.role] = (index, token_ids)
    return windows
