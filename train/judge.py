"""Train the NLI classifier that computes C.Score (`lmedr judge`)."""

import logging
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    set_seed,
)

from .. import __version__
from ..corpora import EntailmentPair, read_pairs
from ..corpora.records import NLI_LABEL_VALUES, hash_records
from ..errors import InputError
from ..models.modeling_utils import copy_config_permissions
from ..models.nli_classifier import NliClassifier
from ..runtime.hardware import create_autocast_context, describe_device
from ..runtime.loading import load_config_dict, translate_load_errors
from ..utils.atomic_io import format_json, write_text_files
from .arguments import TwoStageArguments
from .batching import split_evenly
from .checkpoints.resuming import build_trainer_arguments, identify_source_model, open_run
from .checkpoints.run_directory import RunDirectory, RunFingerprint
from .checkpoints.trainer import ResumableTrainer
from .data import subsample_items

logger = logging.getLogger(__name__)

MAX_BATCHES_PER_POOL = 50


@dataclass
class NliTrainingArguments:
    """The flags of `lmedr judge` that determine the weights. The field names are keys of `run.json`."""

    train_file: str = "dnli:train"
    model_name_or_path: str = "google-bert/bert-base-uncased"
    max_pairs: int = 10_000
    num_train_epochs: float = 2
    learning_rate: float = 5e-5
    batch_size: int = 32
    seed: int = 42


def train_nli_classifier(
    recipe: NliTrainingArguments, output_dir: str, eval_file: str | None, overwrite: bool
) -> dict[str, Any]:
    """Train or resume the classifier, and return its metrics.

    The last checkpoint is saved, so `eval_file` is not used for model selection.
    """
    pairs = subsample_items(read_pairs(recipe.train_file, flag="--train_file"), recipe.max_pairs)
    if missing_labels := NLI_LABEL_VALUES.keys() - {pair.label for pair in pairs}:
        raise InputError(
            f"{recipe.train_file}: no pair is labeled {min(missing_labels)}; --train_file needs all three NLI labels"
        )
    eval_pairs = read_pairs(eval_file, split="validation", flag="--eval_file") if eval_file else []
    load_config_dict(recipe.model_name_or_path)  # Fail before any write if the model cannot be loaded.
    args = TwoStageArguments(
        output_dir=output_dir,
        num_train_epochs=recipe.num_train_epochs,
        per_device_train_batch_size=recipe.batch_size,
        learning_rate=recipe.learning_rate,
        warmup_steps=0.1,
        logging_steps=50,
        seed=recipe.seed,
        overwrite_output_dir=overwrite,
    )
    run_directory = RunDirectory(output_dir)
    fingerprint_values = asdict(recipe) | {
        "train_file": f"content {hash_records(pairs)}",
        "model_name_or_path": identify_source_model(recipe.model_name_or_path, run_directory, overwrite),
    }
    run_fingerprint = RunFingerprint(fingerprint_values, asdict(NliTrainingArguments()), {"lmedr_version": __version__})
    with open_run(run_directory, args, run_fingerprint, [recipe.train_file, eval_file]) as run:
        if not run.is_finished:
            logger.info("using %s", args.hardware)
            trainer_args = build_trainer_arguments(args, run_directory.checkpoint_directory)
            trainer = build_classifier_trainer(recipe.model_name_or_path, pairs, trainer_args)
            result = run.train_to_end(trainer)

            def save_classifier(directory: Path) -> None:
                checkpoint = run_directory.get_checkpoint_path(result.step)
                model = AutoModelForSequenceClassification.from_pretrained(checkpoint, use_kernels=False)
                model.save_pretrained(directory)
                copy_config_permissions(directory)
                trainer.processing_class.save_pretrained(directory)

            if args.should_save:
                run_directory.finish_run(save_classifier, asdict(result))
    metrics: dict[str, Any] = {"training_pairs": len(pairs), "hardware": describe_device(args.device)}
    if eval_pairs and args.should_save:
        accuracy = compute_nli_accuracy(output_dir, eval_pairs, args.device)
        metrics |= {"development_pairs": len(eval_pairs), "accuracy": accuracy}
        write_text_files(run_directory.path, {"metrics.json": format_json(metrics)})
    return metrics


def compute_nli_accuracy(model_path: str, pairs: list[EntailmentPair], device: torch.device) -> float:
    """Return the percentage of `pairs` that the classifier at `model_path` labels correctly."""
    with create_autocast_context(device):
        predictions = NliClassifier(model_path, device).predict_nli_labels(
            [pair.premise for pair in pairs], [[pair.hypothesis] for pair in pairs]
        )
    correct_count = sum(
        label == NLI_LABEL_VALUES[pair.label] for (label,), pair in zip(predictions, pairs, strict=True)
    )
    return 100 * correct_count / len(pairs)


def build_classifier_trainer(backbone: str, pairs: list[EntailmentPair], args: TwoStageArguments) -> ResumableTrainer:
    set_seed(args.seed)
    label2id = {label: index for index, label in enumerate(NLI_LABEL_VALUES)}
    with translate_load_errors(backbone):
        tokenizer = AutoTokenizer.from_pretrained(backbone)
        model = AutoModelForSequenceClassification.from_pretrained(
            backbone, id2label=dict(enumerate(NLI_LABEL_VALUES)), label2id=label2id, use_kernels=False
        )
    premises = [pair.premise for pair in pairs]
    hypotheses = [pair.hypothesis for pair in pairs]
    encoding = tokenizer(premises, hypotheses, truncation=True, max_length=128, split_special_tokens=True)
    examples = [
        {name: column[index] for name, column in encoding.items()} | {"labels": label2id[pair.label]}
        for index, pair in enumerate(pairs)
    ]
    collator = DataCollatorWithPadding(tokenizer, pad_to_multiple_of=4)
    dataset = LengthGroupedBatches(examples, collator, args.per_device_train_batch_size, args.world_size, args.seed)
    return ResumableTrainer(model, args, train_dataset=dataset, processing_class=tokenizer, callbacks=[dataset])


class LengthGroupedBatches(Dataset, TrainerCallback):
    """The batches of the current epoch, each with examples of similar length. They depend only on seed and epoch."""

    def __init__(
        self,
        examples: list[dict[str, Any]],
        collator: DataCollatorWithPadding,
        batch_size: int,
        world_size: int,
        seed: int,
    ) -> None:
        self.examples = examples
        self.collator = collator
        self.seed = seed
        self.steps_per_epoch = math.ceil(len(examples) / (batch_size * world_size))
        self.batch_count = self.steps_per_epoch * world_size
        self.batches: list[np.ndarray] = []

    def on_epoch_begin(self, args: TwoStageArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        rng = np.random.default_rng([self.seed, state.global_step // self.steps_per_epoch])
        lengths = np.array([len(example["input_ids"]) for example in self.examples])
        # Sort only within pools of a few batches. Otherwise a label that correlates with length fills whole batches.
        batches_per_pool = max(1, min(MAX_BATCHES_PER_POOL, self.batch_count // 4))
        pool_size = batches_per_pool * math.ceil(len(lengths) / self.batch_count)
        pool_ids = rng.permutation(len(lengths)) // pool_size
        batches = split_evenly(np.lexsort([rng.random(len(lengths)), lengths, pool_ids]), self.batch_count)
        self.batches = [batches[index] for index in rng.permutation(self.batch_count)]

    def __len__(self) -> int:
        return self.batch_count

    def __getitem__(self, index: int) -> dict[str, Any]:
        return dict(self.collator([self.examples[example_index] for example_index in self.batches[index]]))
