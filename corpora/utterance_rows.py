"""Group rows of a speaker and a text into dialogues, for spreadsheets, scripts, transcripts and chat logs."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from ..errors import InputError
from .files import Row, find_ignored_fields, format_excerpt, get_first_field, parse_text
from .messages import MESSAGE_FIELDS, PERSONA_FIELDS, ROLE_FIELDS, TEXT_FIELDS, build_dialogue, parse_facts
from .records import Dialogue
from .row_order import DUPLICATE_ID_REMEDY, RowOrder, get_cell
from .speakers import RoleResolver, remove_extension

DIALOGUE_ID_FIELDS = (
    "dialogue_id",
    "dialog_id",
    "conversation_id",
    "conv_id",
    "dialogue",
    "dialog",
    "conversation",
    "id",
)
# Together these identify a dialogue in a script without dialogue ids.
SCENE_FIELDS = ("chat", "chat_id", "session_id", "thread_id", "season", "episode", "act", "chapter", "scene")
# In these columns a parenthesis is part of an account name, as in `Ann (work)`, and not a script's extension.
ACCOUNT_FIELDS = ("from", "author", "sender")

DIALOGUE_GAP_SECONDS = 4 * 3600  # A gap between messages of at least this length ends a dialogue.
SEGMENT_LENGTH = 16  # A chat without ids and with at least twice this many utterances is split into segments.


def is_utterance_header(names: set[str]) -> bool:
    return bool(names.intersection(ROLE_FIELDS) and names.intersection((*TEXT_FIELDS, "dialogue", "dialog")))


def group_utterance_rows(
    rows: list[Row], role_resolver: RoleResolver, skip_counts: Counter[str], ignored_fields: set[str]
) -> Iterator[Dialogue]:
    """Yield the dialogues in `rows`, whose field names must be normalized. Add unused fields to `ignored_fields`."""
    rows = rename_ambiguous_fields(rows)
    remove_speaker_extensions(rows, role_resolver)
    role_resolver.validate_speakers((location, get_first_field(fields, ROLE_FIELDS)) for location, fields in rows)
    has_ids = any(get_first_field(fields, DIALOGUE_ID_FIELDS) is not None for _, fields in rows)
    dialogue_ids = parse_dialogue_ids(rows) if has_ids else parse_scene_ids(rows)
    system_rows: dict[str, list[Row]] = {dialogue_id: [] for dialogue_id in dialogue_ids}
    utterance_rows: dict[str, list[Row]] = {dialogue_id: [] for dialogue_id in dialogue_ids}
    for dialogue_id, (location, fields) in zip(dialogue_ids, rows, strict=True):
        is_system = role_resolver.resolve_role(location, get_first_field(fields, ROLE_FIELDS)) == "system"
        (system_rows if is_system else utterance_rows)[dialogue_id].append((location, fields))

    row_order = RowOrder(utterance_rows)
    if has_ids:
        validate_dialogue_ids(rows, dialogue_ids, row_order)
    used_fields = {*SCENE_FIELDS, *row_order.used_fields}
    for _, fields in rows:
        ignored_fields |= find_ignored_fields(fields, DIALOGUE_ID_FIELDS, PERSONA_FIELDS, *MESSAGE_FIELDS) - used_fields

    sorted_rows = row_order.sort_dialogues()
    for dialogue_id in utterance_rows:
        chat_rows = sorted_rows[dialogue_id]
        persona = extract_persona([*system_rows[dialogue_id], *chat_rows], role_resolver)
        persona_rows = row_order.sort_system_rows(system_rows[dialogue_id])
        for segment in [chat_rows] if has_ids else split_chat(chat_rows, row_order):
            yield build_dialogue(
                [*persona_rows, *segment], persona, dialogue_id if has_ids else None, role_resolver, skip_counts
            )


def rename_ambiguous_fields(rows: list[Row]) -> list[Row]:
    """Rename `dialogue` to `text` if there is no text column, and `id` to a row id if its values are all unique."""
    new_names = {}
    if all(get_first_field(fields, TEXT_FIELDS) is None for _, fields in rows):
        new_names = {"dialogue": "text", "dialog": "text"}
    ids = [str(fields.get("id", "")) for _, fields in rows]
    if len(rows) > 1 and len(set(ids)) == len(ids) and "" not in ids:
        new_names["id"] = "message_id" if all(map(str.isdecimal, ids)) else "row_id"
    return [(location, {new_names.get(key, key): value for key, value in fields.items()}) for location, fields in rows]


def remove_speaker_extensions(rows: list[Row], role_resolver: RoleResolver) -> None:
    """Replace a speaker such as `ILKA (V.O.)` by the bare name, in place, if that name determines the role."""
    for _, fields in rows:
        name = next((name for name in ROLE_FIELDS if name in fields), None)
        if name and name not in ACCOUNT_FIELDS and isinstance(fields[name], str):
            bare_speaker = remove_extension(fields[name])
            if role_resolver.is_declared(bare_speaker):
                fields[name] = bare_speaker


def parse_dialogue_ids(rows: list[Row]) -> list[str]:
    """Return the dialogue id of each row. A blank id inherits the previous row's id."""
    dialogue_ids = []
    dialogue_id = ""
    for location, fields in rows:
        value = get_first_field(fields, DIALOGUE_ID_FIELDS)
        dialogue_id = parse_text(location, value, "the dialogue's id") or dialogue_id
        if not dialogue_id:
            raise InputError(f"{location}: the first row has no dialogue id; add one")
        dialogue_ids.append(dialogue_id)
    return dialogue_ids


def validate_dialogue_ids(rows: list[Row], dialogue_ids: list[str], row_order: RowOrder) -> None:
    """Raise an `InputError` if all ids are unique, or one recurs after another without a turn number or timestamp."""
    seen_ids = set()
    for row, (previous_id, dialogue_id) in zip(rows, pairwise(["", *dialogue_ids]), strict=True):
        if dialogue_id != previous_id and dialogue_id in seen_ids and not row_order.has_position(row):
            raise InputError(
                f"{row[0]}: the id {format_excerpt(dialogue_id)} recurs after another dialogue; {DUPLICATE_ID_REMEDY}"
            )
        seen_ids.add(dialogue_id)
    if len(seen_ids) == len(rows) > 1:
        raise InputError(f"{rows[-1][0]}: every row has a unique id; use one dialogue_id for all rows of a dialogue")


def parse_scene_ids(rows: list[Row]) -> list[str]:
    """Join each row's `SCENE_FIELDS` into an id. A blank cell inherits the previous row's value."""
    scene_ids = []
    scene: dict[str, str] = {}
    for row in rows:
        scene |= {name: cell for name in SCENE_FIELDS if name in row[1] and (cell := get_cell(row, name))}
        scene_ids.append(", ".join(scene.values()))
    return scene_ids


def split_chat(rows: list[Row], row_order: RowOrder) -> Iterator[list[Row]]:
    """Split a chat at long gaps and into segments, so that dialogues can be held out and supply distractors."""
    gap_indices = row_order.find_gaps(rows, DIALOGUE_GAP_SECONDS)
    for start, end in pairwise([0, *gap_indices, len(rows)]):
        segment_count = max(1, (end - start) // SEGMENT_LENGTH)
        boundaries = [start + (end - start) * index // segment_count for index in range(segment_count + 1)]
        yield from (rows[segment_start:segment_end] for segment_start, segment_end in pairwise(boundaries))


def extract_persona(rows: list[Row], role_resolver: RoleResolver) -> list[str]:
    """Collect the facts in the persona column.

    On a user row the column may describe the user, so the first row is used only if no other role has a persona and
    `character` is unset.
    """

    def collect_facts(selected_rows: list[Row]) -> list[str]:
        return list(
            dict.fromkeys(
                fact
                for location, fields in selected_rows
                for fact in parse_facts(location, get_first_field(fields, PERSONA_FIELDS))
            )
        )

    non_user_rows = [
        (location, fields)
        for location, fields in rows
        if role_resolver.resolve_role(location, get_first_field(fields, ROLE_FIELDS)) != "user"
    ]
    return collect_facts(non_user_rows) or collect_facts([] if role_resolver.character else rows[:1])
