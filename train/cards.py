"""Build the provenance section of a run's model card."""

import logging
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..corpora.sources import CREDITS, DAILYDIALOG_REPOSITORY
from ..model_cards.publishing import save_card
from ..model_cards.writer import Provenance
from ..runtime.adapters import ADAPTER_WEIGHTS_FILE
from ..runtime.bundled import BUNDLED_PREFIX
from ..runtime.loading import load_model
from ..utils.atomic_io import write_atomically
from .arguments import DataArguments
from .batching import BatchSchedule
from .checkpoints.resuming import TrainingResult
from .checkpoints.run_directory import RunDirectory, RunFingerprint
from .data import RunData
from .model_arguments import ModelArguments

logger = logging.getLogger(__name__)

SYNTHETIC_DATA_CREDIT = "lmedr's synthetic data, generated from model-written templates, Apache-2.0"
HUB_SOURCE = re.compile(r"hub:(?P<id>[^#@:]+)(?:#(?P<config>[^@:]*))?(?:@(?P<revision>[^:]*))?(?::(?P<split>.*))?")
# The fingerprint keys that a card omits.
PRIVATE_KEYS = {
    "model_name_or_path",
    "character",
    "persona_file",
    "save_persona",
    "train_file",
    "eval_file",
    "nli_file",
}


@dataclass
class ExampleCounts:
    """The numbers of distinct examples, by origin. The fields are keys of `run.json`."""

    turns: int
    synthetic_turns: int
    pairs: int
    synthetic_pairs: int


def count_examples(data: RunData) -> ExampleCounts:
    """Count all training examples of `data`."""
    return ExampleCounts(
        turns=len(data.turns) - data.synthetic_turn_count,
        synthetic_turns=data.synthetic_turn_count,
        pairs=len(data.pairs) - data.synthetic_pair_count,
        synthetic_pairs=data.synthetic_pair_count,
    )


def count_trained_examples(data: RunData, schedule: BatchSchedule, step_count: int) -> ExampleCounts:
    """Count the examples of `data` in the first `step_count` steps. The synthetic ones have the highest indices."""
    totals = count_examples(data)
    pair_indices = schedule.collect_trained_indices(step_count, stage=1)
    turn_indices = schedule.collect_trained_indices(step_count, stage=2)
    return ExampleCounts(
        turns=sum(index < totals.turns for index in turn_indices),
        synthetic_turns=sum(index >= totals.turns for index in turn_indices),
        pairs=sum(index < totals.pairs for index in pair_indices),
        synthetic_pairs=sum(index >= totals.pairs for index in pair_indices),
    )


def build_provenance(
    model_name: str,
    model_args: ModelArguments,
    data_args: DataArguments,
    data: RunData,
    run_fingerprint: RunFingerprint,
    result: TrainingResult,
    trained_counts: ExampleCounts,
) -> Provenance:
    """Describe the source model, the data, the hyperparameters and the results. Local paths are omitted."""
    source_model = model_args.model_name_or_path
    source_text = ""
    if source_model.startswith(BUNDLED_PREFIX):
        source_text = f" from lmedr's {source_model} (whose card lists its training data)"
    elif Path(source_model).exists():
        source_text = " from a local model (whose training data is not listed here)"
    hardware_text = f" on {result.hardware}" if result.hardware else ""
    hyperparameters = {
        key: value for key, value in run_fingerprint.values.items() if value is not None and key not in PRIVATE_KEYS
    }
    return Provenance(
        name=model_name,
        base_model=None if source_text else source_model,
        origin=f"These are the weights of step {result.step} of {result.steps}, "
        f"trained with `lmedr train`{source_text}{hardware_text}.{describe_partial_epoch(result)}",
        data=describe_training_data(data, data_args, trained_counts, model_args.family.dialogue_stage_name),
        settings=hyperparameters,
        results=result.results,
        given_candidates=all(turn.reply.distractors for turn in data.eval_turns),
        is_held_out=not data.overlap_count,
        eval_dataset=identify_eval_dataset(data_args),
    )


def identify_eval_dataset(data_args: DataArguments) -> dict[str, Any] | None:
    """Return the `dataset_` arguments of `EvalResult`, or `None` if the evaluation data has no Hub dataset ID."""
    source = data_args.eval_file or data_args.train_file
    match = HUB_SOURCE.fullmatch(re.sub("^dailydialog:", f"hub:{DAILYDIALOG_REPOSITORY}:", source))
    if match is None or Path(source).exists() or Path(match["id"]).exists():
        return None
    return {
        "dataset_type": match["id"],
        "dataset_name": match["id"] if data_args.eval_file else f"Conversations held out of {match['id']}",
        "dataset_config": match["config"],
        "dataset_revision": match["revision"],
        "dataset_split": match["split"] or ("validation" if data_args.eval_file else "train"),
    }


def describe_partial_epoch(result: TrainingResult) -> str:
    """Return a caveat if the saved step is within the first epoch, as with `--max_steps`, and otherwise `""`."""
    epoch = next(entry["epoch"] for entry in result.log if entry["step"] >= result.step)
    if epoch >= 1:
        return ""
    percent = math.floor(100 * epoch)
    return f" That step is {percent}% of the way through the first epoch, so only part of the data below was used."


def describe_training_data(
    data: RunData, data_args: DataArguments, trained_counts: ExampleCounts, stage_name: str
) -> list[str]:
    """Return the card's lines on the data. `stage_name` is the family's term for training on dialogues."""
    totals = count_examples(data)

    def describe_source(source: str | None) -> str:
        if source is None or Path(source).exists():
            return f"a local file ({data_args.data_license or 'source and license not stated'})"
        corpus_name, _, dataset_name = source.partition(":")
        if corpus_name in CREDITS:
            return f"{CREDITS[corpus_name]} ({source})"
        return f"the Hub dataset {dataset_name} (see its license)"

    def format_count(name: str) -> str:
        count, total = getattr(trained_counts, name), getattr(totals, name)
        return str(total) if count == total else f"{count} of {total}"

    lines = [f"{stage_name}: {format_count('turns')} turns from {describe_source(data_args.train_file)}."]
    if totals.synthetic_turns:
        lines.append(f"{stage_name}: {format_count('synthetic_turns')} turns of {SYNTHETIC_DATA_CREDIT}.")
    nli_text = describe_source(data.nli_source)
    if data.trains_classifier:
        lines.append(f"Stage 1: {format_count('pairs')} pairs, from {nli_text} and from the training replies.")
    elif data.pairs:
        lines.append(f"Stage 1: {format_count('pairs')} entailed pairs from {nli_text}.")
    if totals.synthetic_pairs:
        lines.append(f"Stage 1: {format_count('synthetic_pairs')} pairs of {SYNTHETIC_DATA_CREDIT}.")
    if data.eval_turns:
        eval_file = data_args.eval_file
        eval_text = describe_source(eval_file) if eval_file else "conversations held out of training"
        lines.append(f"Evaluation: {len(data.eval_turns)} turns from {eval_text}.")
    if data.overlap_count:
        lines.append(f"{data.overlap_count} of the evaluation turns also occur in the training data.")
    return lines


def update_card(
    run_directory: RunDirectory,
    repository: str | None,
    model_args: ModelArguments,
    data_args: DataArguments,
    data: RunData,
    run_fingerprint: RunFingerprint,
) -> None:
    """Rewrite a finished run's card if `repository` or `--data_license` differs from the recorded value."""
    record = run_directory.read_record() or {}
    old_metadata = {"name": run_directory.path.resolve().name, "data_license": None} | record.get("card", {})
    metadata = old_metadata | {
        "name": repository or old_metadata["name"],
        "data_license": data_args.data_license or old_metadata["data_license"],
    }
    if metadata == old_metadata:
        return
    data_args.data_license = metadata["data_license"]
    hardware = record.get("hardware", "")
    result = TrainingResult(record["step"], record["steps"], record["results"], record["log"], hardware)
    counts = ExampleCounts(**metadata["trained_counts"]) if "trained_counts" in metadata else count_examples(data)
    provenance = build_provenance(metadata["name"], model_args, data_args, data, run_fingerprint, result, counts)
    model, tokenizer = load_model(str(run_directory.path), model_args.trust_remote_code, model_args.model_class)
    family_text = model_args.family.get_card_text(model.config)
    is_adapter = ADAPTER_WEIGHTS_FILE in record["files"]
    with write_atomically(run_directory.path) as staging_directory:
        save_card(model, tokenizer, family_text, provenance, staging_directory, is_adapter=is_adapter)
        previous_card = (run_directory.path / "README.md").read_bytes()  # The user may have edited it.
        (staging_directory / "README.previous.md").write_bytes(previous_card)
    run_directory.update_record({"card": metadata})
    logger.info("rewrote the model card, and kept the previous one as README.previous.md")
