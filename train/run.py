"""Run training, from parsed arguments to a finished Hub model directory."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from transformers import set_seed

from ..corpora import Turn
from ..corpora.encoded import EncodedPairs, EncodedTurns
from ..errors import InputError
from ..model_cards.publishing import create_repository, save_hub_adapter, save_hub_model, upload_files
from ..model_cards.writer import Provenance
from ..models.generation import ReplyGenerator
from ..models.int8 import enable_int8
from ..models.modeling_utils import HubModel
from ..runtime.classes import get_code_versions
from ..runtime.hardware import disable_cudnn_attention
from ..runtime.loading import load_model
from ..runtime.logging_setup import configure_logging
from .arguments import DataArguments, RunArguments, TwoStageArguments
from .cards import ExampleCounts, build_provenance, count_trained_examples, update_card
from .character import apply_retrieval
from .checkpoints.resuming import ActiveRun, TrainingResult, build_trainer_arguments, identify_source_model, open_run
from .checkpoints.run_directory import RunDirectory, RunFingerprint
from .data import CorpusCache, RunData, read_run_data
from .initialization import (
    attach_adapter,
    configure_generation,
    configure_persona,
    initialize_model,
    resolve_lora_rank,
    validate_keep_adapter,
)
from .model_arguments import ModelArguments
from .parsing import parse_train_arguments
from .sample_replies import log_sample_replies
from .trainer import TwoStageTrainer

logger = logging.getLogger(__name__)

# The training arguments that determine the weights or the saved files. The others may change when a run resumes.
FINGERPRINT_ARGUMENTS = (
    *("per_device_train_batch_size", "nli_batch_size", "gradient_accumulation_steps", "world_size"),
    *("num_train_epochs", "max_steps", "learning_rate", "lr_scheduler_type", "lr_scheduler_kwargs", "warmup_steps"),
    *("optim", "optim_args", "weight_decay", "adam_beta1", "adam_beta2", "adam_epsilon", "max_grad_norm"),
    *("bf16", "fp16", "seed", "data_seed", "metric_for_best_model", "eval_strategy", "eval_steps"),
    *("generation_num_beams", "generation_max_length", "new_learning_rate", "patience", "distractors_from_batch"),
    *("mix_stages", "match_batches", "context_dropout", "soap", "lora_rank", "keep_adapter", "int8"),
)


def train_model(recipe: str | None = None, *, model_class: type[HubModel] | None = None, **flags: object) -> Path:
    """Run `lmedr train` from Python.

    Args:
        recipe: The name of a bundled recipe, or the path of a YAML file.
        model_class: A subclass of LMEDR or RoRePo to train, defined in an importable file.
        flags: The flags of `lmedr train`, as keyword arguments.

    Returns:
        The directory of the finished model.
    """
    configure_logging()
    argv = [f"--{name}={value}" for name, value in flags.items() if value is not None]
    return run_training(parse_train_arguments([recipe, *argv] if recipe else argv, model_class)).path


def run_training(settings: RunArguments, corpus_cache: CorpusCache | None = None) -> RunDirectory:
    """Start or resume the run, unless it has finished. Then upload the model if `--push_to_hub` is set."""
    model_args, data_args, args = settings.model, settings.data, settings.training
    run_directory = RunDirectory(args.output_dir)
    data = read_run_data(settings, corpus_cache or CorpusCache())
    # Validate the adapter flags before anything is written or published.
    lora_rank = resolve_lora_rank(model_args.model_name_or_path, args.lora_rank)
    if args.keep_adapter:
        validate_keep_adapter(model_args.model_name_or_path, lora_rank, args.push_to_hub)
    if args.int8 and not lora_rank:
        raise InputError("--int8 requires an adapter; add --lora_rank")
    args.resolve_defaults(len(data.turns))
    run_fingerprint = build_run_fingerprint(settings, data.digests, run_directory)
    input_files = [data_args.train_file, data_args.eval_file, data_args.nli_file, data_args.persona_file]
    with open_run(run_directory, args, run_fingerprint, input_files) as run:
        directory_name = run_directory.path.resolve().name
        repository = None
        if args.push_to_hub and args.process_index == 0:  # Before training, so that an invalid token fails early.
            repository = create_repository(
                args.hub_model_id or directory_name,
                args.hub_token,
                private=args.hub_private_repo is not False,
                revision=args.hub_revision,
            )
            if data.character is not None:
                logger.warning("the model's persona is uploaded to %s, in config.json", repository)
        if run.is_finished and args.should_save:
            update_card(run_directory, repository, model_args, data_args, data, run_fingerprint)
        if not run.is_finished:
            result, counts = train_to_end(run, settings, data)
            if args.should_save:
                name = repository or directory_name
                provenance = build_provenance(name, model_args, data_args, data, run_fingerprint, result, counts)
                card_metadata = {"name": name, "data_license": data_args.data_license, "trained_counts": asdict(counts)}
                save_final_model(run_directory, result, model_args, provenance, card_metadata, args.keep_adapter)
    if repository is not None:
        file_names = (run_directory.read_record() or {})["files"]
        upload_files(run_directory.path, file_names, repository, args.hub_token, args.hub_revision)
    return run_directory


def train_to_end(run: ActiveRun, settings: RunArguments, data: RunData) -> tuple[TrainingResult, ExampleCounts]:
    """Train, and count the examples behind the selected checkpoint. The trainer's memory is released on return."""
    trainer = build_trainer(settings, data, run.run_directory)
    result = run.train_to_end(trainer)
    return result, count_trained_examples(data, trainer.batch_schedule, result.step)


def build_run_fingerprint(
    settings: RunArguments, digests: dict[str, str | None], run_directory: RunDirectory
) -> RunFingerprint:
    """Collect the values that determine the run's result. Input files are identified by their `digests`."""
    model_args = settings.model
    training_values = settings.training.to_dict() | {"world_size": settings.training.world_size}
    source_id = identify_source_model(
        model_args.model_name_or_path, run_directory, settings.training.overwrite_output_dir
    )
    entries: dict[str, Any] = {"model_name_or_path": source_id} | model_args.get_fingerprint_values()
    entries |= {name: value for name, value in asdict(settings.data).items() if name != "data_license"}
    entries |= {name: digest and f"content {digest}" for name, digest in digests.items()}
    entries |= {name: training_values[name] for name in FINGERPRINT_ARGUMENTS}
    defaults = {entry.name: entry.default for owner in (DataArguments, TwoStageArguments) for entry in fields(owner)}
    return RunFingerprint(
        entries, defaults, get_code_versions(model_args.model_class, model_args.family.tokenizer_class)
    )


def build_trainer(settings: RunArguments, data: RunData, run_directory: RunDirectory) -> TwoStageTrainer:
    """Initialize the model, tokenize `data`, and create the trainer."""
    model_args, data_args, args = settings.model, settings.data, settings.training
    set_seed(args.seed)
    disable_cudnn_attention()
    source_model = model_args.model_name_or_path
    lora_rank = resolve_lora_rank(source_model, args.lora_rank)
    model, tokenizer = initialize_model(model_args, data, is_adapter=lora_rank > 0, device=args.device)
    configure_persona(model, data.character, data_args.save_persona)
    configure_generation(model, args.generation_num_beams, args.generation_max_length)
    adapter = attach_adapter(model, tokenizer, source_model, lora_rank, bool(args.bf16)) if lora_rank else None
    if args.int8:
        enable_int8(model)

    splits = [data.turns, data.eval_turns]
    if data_args.recall_in_training:
        reply_generator = ReplyGenerator(model, tokenizer)
        splits = [apply_retrieval(split, reply_generator) for split in splits]
    turns, eval_turns = (EncodedTurns(split, tokenizer) for split in splits)
    pairs = EncodedPairs(data.pairs, tokenizer, data.trains_classifier)

    can_rank = model.config.use_choice_head and has_distractor_source(data.eval_turns)
    if args.metric_for_best_model == "hits_at_1" and not can_rank:
        raise InputError(
            "--metric_for_best_model hits_at_1 needs a choice head and evaluation distractors; choose another metric"
        )

    for message in [*model_args.describe_ignored_flags(), *data.log_messages]:
        logger.info(message)
    turns.log_truncations("training turns")
    eval_turns.log_truncations("evaluation turns")
    pairs.log_truncations("stage 1")
    logger.info("using %s", args.hardware)
    logger.info("training on %d turns and %d pairs, evaluating on %d turns", len(turns), len(pairs), len(eval_turns))
    trainer_args = build_trainer_arguments(args, run_directory.checkpoint_directory)
    trainer_args.eval_on_start &= bool(eval_turns)
    return TwoStageTrainer(model, trainer_args, turns, pairs, eval_turns, data_args.num_distractors, adapter=adapter)


def has_distractor_source(turns: Sequence[Turn]) -> bool:
    """Return whether `turns` list distractors, or span several dialogues from which distractors can be sampled."""
    return any(turn.reply.distractors for turn in turns) or len({turn.dialogue_index for turn in turns}) > 1


def save_final_model(
    run_directory: RunDirectory,
    result: TrainingResult,
    model_args: ModelArguments,
    provenance: Provenance,
    card_metadata: dict[str, Any],
    keep_adapter: bool,
) -> None:
    """Save the checkpoint of `result.step` as the run's model, and mark the run as finished."""
    checkpoint = str(run_directory.get_checkpoint_path(result.step))
    # Trainer sets `use_cache=False`, which its checkpoints store.
    model, tokenizer = load_model(checkpoint, model_args.trust_remote_code, model_args.model_class, use_cache=True)
    family_text = model_args.family.get_card_text(model.config)

    def save_files(directory: Path) -> None:
        if keep_adapter:
            save_hub_adapter(model, tokenizer, family_text, provenance, checkpoint, directory)
        else:
            save_hub_model(model, tokenizer, family_text, provenance, directory)

    run_directory.finish_run(save_files, asdict(result) | {"card": card_metadata})
    logger.info("saved the model of step %d of %d in %s", result.step, result.steps, run_directory.path)
    if model_args.is_continuation or getattr(model.config, "persona", None):
        log_sample_replies(model, tokenizer)
