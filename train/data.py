"""Read, split and sample a run's data, before any model is loaded."""

import random
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby

from ..corpora import Dialogue, EntailmentPair, Turn, read_dialogues, read_pairs, turns_of
from ..corpora.dailydialog import find_sibling_split, get_dailydialog_split
from ..corpora.exercises import generate_synthetic_dialogues, generate_synthetic_pairs
from ..corpora.exercises.dialogue_generator import MIN_TURNS_PER_DIALOGUE
from ..corpora.held_out import find_leaked_turns, split_held_out
from ..corpora.records import apply_default_persona, hash_records
from ..errors import InputError
from ..families.family import BatchOrder
from ..models.configuration_utils import get_declared_settings
from ..models.text_style import TextStyle
from .arguments import DataArguments, RunArguments
from .character import SavedCharacter, load_format_1_character, resolve_character
from .checkpoints.run_directory import RunDirectory
from .contradiction_pairs import build_classifier_pairs

DEFAULT_NLI_SOURCE = "sample:pairs"
MIN_SYNTHETIC_PAIRS = 16  # Enough to include every label.


@dataclass
class RunData:
    """The examples of a run, and what its fingerprint and model card record about them.

    Args:
        turns, pairs: The examples of stage 2 and stage 1, including the synthetic ones.
        digests: The content digest of each input file, by flag name.
        overlap_count: The number of `eval_turns` that also occur in the training data.
        trains_classifier: Whether stage 1 trains the contradiction classifier, and so uses pairs of every label.
        character: The character to save with the model.
        log_messages: The defaults and warnings to log when training starts.
    """

    turns: list[Turn]
    eval_turns: list[Turn]
    pairs: list[EntailmentPair]
    nli_source: str | None
    style: TextStyle
    digests: dict[str, str | None]
    overlap_count: int
    trains_classifier: bool
    synthetic_turn_count: int
    synthetic_pair_count: int
    character: SavedCharacter | None
    log_messages: list[str]


class CorpusCache:
    """Memoized corpus readers, so that several runs read each source once."""

    def __init__(self) -> None:
        self.load_dialogues = cache(read_dialogues_with_digest)
        self.load_pairs = cache(read_pairs)


def read_dialogues_with_digest(source: str, split: str, character: str | None, flag: str) -> tuple[list[Dialogue], str]:
    dialogues = read_dialogues(source, split=split, character=character, flag=flag)
    return dialogues, hash_records(dialogues)


def read_run_data(settings: RunArguments, corpus_cache: CorpusCache) -> RunData:
    """Read the data of both stages and of evaluation."""
    model_args, data_args = settings.model, settings.data
    log_messages: list[str] = []
    dialogues, eval_dialogues, digests = read_splits(data_args, corpus_cache, log_messages)
    turns, eval_turns = turns_of(dialogues), turns_of(eval_dialogues)
    if not turns:
        raise InputError(f"{data_args.train_file}: every reply is undisclosed; --train_file needs reference replies")
    if data_args.eval_file is not None and not eval_turns:
        raise InputError(f"{data_args.eval_file}: every reply is undisclosed; --eval_file needs reference replies")

    family = model_args.family
    config_values = model_args.source_config | model_args.get_config_overrides()
    model_args.validate_family_support(vars(data_args) | vars(settings.training))

    character = None
    if "persona" in get_declared_settings(family.model_class.config_class):
        character = resolve_character(data_args.persona_file, [*dialogues, *eval_dialogues], model_args.source_config)
    if data_args.persona_file:
        run_directory, overwrite = RunDirectory(settings.training.output_dir), settings.training.overwrite_output_dir
        if stored_character := load_format_1_character(data_args.persona_file, run_directory, overwrite):
            character = stored_character
            log_messages.append(f"{data_args.persona_file}: the run keeps the persona that it started with")
    if character is not None:
        turns = apply_default_persona(turns, character.persona)
        eval_turns = apply_default_persona(eval_turns, character.persona)
        if data_args.persona_file:
            digests["persona_file"] = character.compute_digest()
        if data_args.save_persona:
            log_messages.append(f"the persona is saved with the model: {len(character.persona.splitlines())} lines")

    facts = (fact for dialogue in dialogues for fact in dialogue.persona)
    style = TextStyle.detect_style((turn.reply.text for turn in turns), facts)
    if style != TextStyle() and not model_args.is_continuation:
        traits = ", ".join(name.replace("_", " ") for name, is_enabled in vars(style).items() if is_enabled)
        log_messages.append(f"the corpus is pre-tokenized, so all input will be normalized to its style: {traits}")

    overlap_mask = find_leaked_turns(eval_turns, turns)
    if data_args.eval_file is None:
        eval_turns = [turn for turn, overlaps in zip(eval_turns, overlap_mask, strict=True) if not overlaps]
        overlap_mask = []
    if overlap_count := sum(overlap_mask[: data_args.max_eval_turns]):
        log_messages.append(
            f"{data_args.eval_file}: {overlap_count} evaluation turns also occur in the training data, "
            "which inflates the scores"
        )
    selected_turns = subsample_turns(turns, data_args.max_train_turns, family.get_batch_order(config_values))
    synthetic_turns = generate_synthetic_turns(round(data_args.exercise_share * len(selected_turns)), len(dialogues))

    has_stage_1 = family.has_stage_1(config_values)
    nli_source = resolve_nli_source(data_args.nli_file, has_stage_1, model_args.is_continuation, log_messages)
    trains_classifier = bool(nli_source and config_values.get("use_check_head"))
    pairs: list[EntailmentPair] = []
    synthetic_pairs: list[EntailmentPair] = []
    if nli_source:
        pairs = read_stage_1_pairs(nli_source, trains_classifier, corpus_cache, log_messages)
        digests["nli_file"] = hash_records(pairs)
        pairs = subsample_items(pairs, data_args.max_nli_pairs)
    if trains_classifier:
        if synthetic_turns:
            synthetic_pairs = generate_synthetic_pairs(max(MIN_SYNTHETIC_PAIRS, len(synthetic_turns) // 2))
        pairs = build_classifier_pairs(pairs, turns) + synthetic_pairs
        if not any(pair.label == "contradiction" for pair in pairs):
            raise InputError(describe_missing_contradictions(data_args, nli_source, len(selected_turns)))
    return RunData(
        turns=selected_turns + synthetic_turns,
        eval_turns=eval_turns[: data_args.max_eval_turns],
        pairs=pairs,
        nli_source=nli_source,
        style=style,
        digests=digests,
        overlap_count=overlap_count,
        trains_classifier=trains_classifier,
        synthetic_turn_count=len(synthetic_turns),
        synthetic_pair_count=len(synthetic_pairs),
        character=character if data_args.save_persona else None,
        log_messages=log_messages,
    )


def describe_missing_contradictions(args: DataArguments, nli_source: str | None, turn_count: int) -> str:
    """Return the error message for a contradiction classifier that has no contradiction to train on."""
    if not args.exercise_share:
        return (
            f"{nli_source}: --use_check_head needs pairs labeled contradiction; add some, or pass --exercise_share 0.1"
        )
    return (
        f"{args.train_file}: too few replies to train on ({turn_count}), so --exercise_share {args.exercise_share} "
        "adds no synthetic turn; add dialogues (to a character card, example dialogues), or use a card without "
        "training: `lmedr chat --persona_file CARD`"
    )


def read_splits(
    args: DataArguments, corpus_cache: CorpusCache, log_messages: list[str]
) -> tuple[list[Dialogue], list[Dialogue], dict[str, str | None]]:
    """Return the training dialogues, the evaluation dialogues and the file digests by flag name.

    If `args.train_file` has a validation split and no flag selects evaluation data, set `args.eval_file` to that split.
    """
    digests: dict[str, str | None] = dict.fromkeys(["train_file", "eval_file", "nli_file"])
    load_dialogues = corpus_cache.load_dialogues
    dialogues, digests["train_file"] = load_dialogues(args.train_file, "train", args.character, "--train_file")
    if (
        args.eval_file is None
        and args.held_out_conversations is None
        and get_dailydialog_split(args.train_file) == "train"
    ):
        args.eval_file = find_sibling_split(args.train_file, "validation")
        if args.eval_file:
            log_messages.append(f"evaluating on {args.eval_file}")
    if args.eval_file is not None:
        eval_dialogues, digests["eval_file"] = load_dialogues(
            args.eval_file, "validation", args.character, "--eval_file"
        )
    else:
        dialogues, eval_dialogues = split_held_out(dialogues, args.held_out_conversations)
        log_messages.append(
            f"holding out {len(eval_dialogues)} dialogues for evaluation"
            if eval_dialogues
            else "no dialogues are held out, so evaluation is skipped and the last checkpoint is saved"
        )
    return dialogues, eval_dialogues, digests


def subsample_items[Item](items: list[Item], max_count: int | None) -> list[Item]:
    """Sample at most `max_count` items with a fixed seed, so that runs with different seeds use the same data."""
    return items if max_count is None or max_count >= len(items) else random.Random(0).sample(items, max_count)


def subsample_turns(turns: list[Turn], max_count: int | None, order: BatchOrder) -> list[Turn]:
    """Sample at most `max_count` turns. If `order` is `"windows"` (the one-pass encoder), sample whole dialogues."""
    if max_count is None or order != "windows":
        return subsample_items(turns, max_count)
    turns_by_dialogue = [list(group) for _, group in groupby(turns, key=lambda turn: turn.dialogue_index)]
    random.Random(0).shuffle(turns_by_dialogue)
    return list(chain.from_iterable(turns_by_dialogue))[:max_count]


def generate_synthetic_turns(turn_count: int, first_dialogue_index: int) -> list[Turn]:
    """Generate `turn_count` turns of synthetic dialogues, indexed from `first_dialogue_index`."""
    turns = turns_of(generate_synthetic_dialogues((turn_count + MIN_TURNS_PER_DIALOGUE - 1) // MIN_TURNS_PER_DIALOGUE))[
        :turn_count
    ]
    return [turn._replace(dialogue_index=first_dialogue_index + turn.dialogue_index) for turn in turns]


def resolve_nli_source(
    nli_file: str | None, has_stage_1: bool, is_continuation: bool, log_messages: list[str]
) -> str | None:
    """Return the source of the stage 1 pairs, or `None` if stage 1 is skipped."""
    if not has_stage_1:
        ignored_text = ", and --nli_file is ignored" if nli_file else ""
        log_messages.append(f"the model has no entailment memory, so there is no stage 1{ignored_text}")
        return None
    if nli_file is not None:
        return nli_file
    if is_continuation:
        log_messages.append("no --nli_file: stage 1 is skipped, and the entailment memory stays unchanged")
        return None
    log_messages.append("no --nli_file: stage 1 trains on the bundled, model-written pairs")
    return DEFAULT_NLI_SOURCE


def read_stage_1_pairs(
    source: str, keep_all_labels: bool, corpus_cache: CorpusCache, log_messages: list[str]
) -> list[EntailmentPair]:
    """Read the pairs of `source` that are labeled entailment, or all pairs if `keep_all_labels`."""
    all_pairs = corpus_cache.load_pairs(source, flag="--nli_file")
    entailed_pairs = [pair for pair in all_pairs if pair.label == "entailment"]
    if not entailed_pairs:
        raise InputError(f"{source}: no pair is labeled entailment; stage 1 needs at least one")
    log_messages.append(f"{source}: {len(entailed_pairs)} of {len(all_pairs)} pairs are entailed")
    return all_pairs if keep_all_labels else entailed_pairs
