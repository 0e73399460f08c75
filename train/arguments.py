"""Data and training arguments of `lmedr train`. Each flag is a `setting` field, as in the model configs."""

from dataclasses import dataclass

import torch
from transformers import Seq2SeqTrainingArguments
from transformers.integrations import is_tensorboard_available

from ..models.configuration_utils import get_declared_settings, setting
from ..models.int8 import supports_int8
from ..runtime.hardware import describe_device, has_bf16, must_use_cpu
from .model_arguments import ModelArguments

# Trainer flags that would be ignored or would break the batch schedule, each with its reason or remedy.
UNSUPPORTED_FLAGS = {
    "auto_find_batch_size": "set --per_device_train_batch_size",
    "deepspeed": "use DDP",
    "fsdp": "use DDP",
    "ignore_data_skip": "resuming is always exact",
    "label_smoothing_factor": "the model computes its own losses",
    "neftune_noise_alpha": "the model adds no embedding noise",
    "resume_from_checkpoint": "run the same command again to resume",
    "save_only_model": "resuming needs the optimizer state",
    "dataloader_persistent_workers": "workers must restart to receive each epoch's batches",
    "generation_config": "set --generation_num_beams and --generation_max_length",
    "enable_jit_checkpoint": "SIGTERM always saves a checkpoint",
}
SEED_LIMIT = 2**31


def validate_flags(arguments: object) -> None:
    """Raise a `ValueError` that names the flag if a `setting` field of `arguments` is outside its limits."""
    for name, declaration in get_declared_settings(type(arguments)).items():
        declaration.validate_value(f"--{name}", getattr(arguments, name))


@dataclass
class DataArguments:
    train_file: str = setting(None, "Training dialogues: a file, or a name such as hub:ORG/NAME.")
    nli_file: str | None = setting(None, "Entailment pairs for stage 1. Defaults to the bundled pairs.")
    eval_file: str | None = setting(None, "Dialogues to evaluate after each epoch. Defaults to a held-out split.")
    character: str | None = setting(None, "For data with named speakers: the speaker whose replies are the labels.")
    persona_file: str | None = setting(None, "A character card or a text file of facts, for dialogues with no persona.")
    save_persona: bool = setting(True, "Save the --persona_file persona, or the one all dialogues share, in the model.")
    recall_in_training: bool = setting(False, "Restrict each turn's input to its retrieved context, as in chat.")
    held_out_conversations: int | None = setting(
        None, "Number of conversations to hold out. Defaults to 10%, and at most 100.", minimum=0
    )
    max_train_turns: int | None = setting(None, "Train on a random sample of this many turns.", minimum=1)
    max_nli_pairs: int | None = setting(None, "Train on a random sample of this many entailment pairs.", minimum=1)
    max_eval_turns: int | None = setting(None, "Evaluate only the first N turns.", minimum=1)
    num_distractors: int = setting(4, "Distractors per turn, resampled every epoch.", minimum=0)
    exercise_share: float = setting(
        0.0, "Synthetic turns, from bundled model-written templates, to add per training turn.", minimum=0
    )
    data_license: str | None = setting(None, "Attribution and license of the data, for the model card.")

    def __post_init__(self) -> None:
        if self.train_file is None:
            raise ValueError("no training data; pass --train_file, or a recipe such as `demo`")
        validate_flags(self)


@dataclass
class TwoStageArguments(Seq2SeqTrainingArguments):
    """Trainer's arguments and those of two-stage training. Inherited fields are redeclared to set defaults and limits.

    An epoch is one pass over the stage 1 pairs and one over the stage 2 turns.
    """

    output_dir: str = setting(None, "The run directory. After training it contains a complete Hub model.")
    overwrite_output_dir: bool = setting(False, "Replace another run or model in --output_dir.")
    num_train_epochs: float | None = setting(
        None, "Epochs, each of stage 1 and stage 2. Defaults to 3 to 8, depending on corpus size.", minimum=0.001
    )
    per_device_train_batch_size: int = setting(
        None, "Turns per stage 2 batch. Defaults to 16, or 8 for fewer than 2000 turns.", minimum=1
    )
    nli_batch_size: int = setting(64, "Pairs per stage 1 batch, per device.", minimum=1)
    gradient_accumulation_steps: int = setting(1, "Micro-batches per optimizer step, per device.", minimum=1)
    distractors_from_batch: bool = setting(False, "Prefer in-batch negatives from other dialogues as distractors.")
    mix_stages: bool = setting(
        False, "Interleave stage 1 with stage 2, so that the contradiction classifier is not forgotten."
    )
    match_batches: bool = setting(False, "Group batches of similar cost into a step, to balance load across processes.")
    context_dropout: float = setting(
        0.0, "Fraction of turns trained with no context, as the baseline of role accuracy.", minimum=0, below=1
    )
    per_device_eval_batch_size: int = setting(16, "Turns per evaluation batch.", minimum=1)
    learning_rate: float = setting(5e-5, "Peak learning rate.", minimum=0)
    new_learning_rate: float | None = setting(
        None, "Peak learning rate of the parameters that the backbone lacks. Defaults to --learning_rate.", minimum=0
    )
    soap: bool = setting(False, "Run AdamW in the eigenbasis of each matrix's gradients. RoRePo converges much faster.")
    lora_rank: int | None = setting(
        None,
        "Train a LoRA adapter of this rank on frozen weights. 0 trains all weights, which is the default unless "
        "--model_name_or_path is an adapter.",
        minimum=0,
    )
    keep_adapter: bool = setting(False, "Save only the adapter in --output_dir, instead of a merged model.")
    gradient_checkpointing: bool = setting(False, "Recompute activations in the backward pass, to save memory.")
    warmup_steps: float = setting(0.05, "Warmup steps, or their fraction of all steps if below 1.")
    bf16: bool | None = setting(None, "Use bf16 mixed precision. Defaults to true if the hardware supports bf16.")
    int8: bool = setting(False, "On an x86 CPU, multiply by an adapter's frozen weights in int8, and use no bf16.")
    seed: int = setting(42, "Random seed.", minimum=0, below=SEED_LIMIT)
    data_seed: int | None = setting(None, "Seed of the batch order. Defaults to --seed.", minimum=0, below=SEED_LIMIT)
    logging_steps: float = setting(20, "Steps between log lines.")
    save_steps: float = setting(10**9, "Steps between checkpoints, in addition to each epoch and --save_minutes.")
    save_minutes: float = setting(10, "Minutes between checkpoints.", minimum=0)
    save_total_limit: int | None = setting(
        None, "Keep the latest N checkpoints and the best one, even after training.", minimum=1
    )
    metric_for_best_model: str = setting(
        "ppl", "The metric that selects the best checkpoint.", choices=["ppl", "hits_at_1", "f1"]
    )
    patience: int = setting(
        3, "Stop after N consecutive evaluations without improvement. 0 disables early stopping.", minimum=0
    )
    generation_num_beams: int | None = setting(None, "Number of beams, saved in the generation config.", minimum=1)
    generation_max_length: int | None = setting(
        None, "Maximum reply length, including the start and end tokens, saved in the generation config.", minimum=3
    )

    def __post_init__(self) -> None:
        if self.output_dir is None:
            raise ValueError("--output_dir is required")
        for name, remedy in UNSUPPORTED_FLAGS.items():
            if getattr(self, name, None):
                raise ValueError(f"--{name} is not supported; {remedy}")
        validate_flags(self)
        if self.save_strategy not in ("steps", "epoch"):
            raise ValueError(f"--save_strategy {self.save_strategy} is not supported; the final model is a checkpoint")
        self.save_strategy: str = "steps"  # Every epoch is saved anyway, and a second save would rewrite that one.
        self.use_cpu: bool = self.use_cpu or must_use_cpu()
        if self.int8:
            if self.bf16 or self.fp16 or not (self.use_cpu and supports_int8(torch.device("cpu"))):
                raise ValueError("--int8 requires an x86 CPU in fp32; remove --int8, or --bf16 and --fp16")
            self.bf16 = False
        if self.bf16 is None:
            device = torch.device("cpu") if self.use_cpu else torch.accelerator.current_accelerator()
            self.bf16 = device is not None and not self.fp16 and has_bf16(device)
        self.greater_is_better = self.metric_for_best_model != "ppl"
        self.predict_with_generate: bool = self.predict_with_generate or self.metric_for_best_model == "f1"
        self.ddp_find_unused_parameters = True  # Each stage leaves some parameters without a gradient.
        self.logging_nan_inf_filter = False  # The filter would hide the non-finite loss that must stop the run.
        self.load_best_model_at_end = False  # The best checkpoint is loaded from the run directory instead.
        self.dataloader_pin_memory: bool = self.dataloader_pin_memory and not self.use_cpu
        # Every epoch is evaluated anyway.
        self.eval_strategy: str = "no" if self.eval_strategy == "epoch" else self.eval_strategy
        # transformers accepts the `gradient_` names as aliases, but with a FutureWarning.
        for suffix in ("checkpointing", "checkpointing_kwargs"):
            if getattr(self, f"activation_{suffix}") is None:
                setattr(self, f"activation_{suffix}", getattr(self, f"gradient_{suffix}"))
        super().__post_init__()
        if self.soap and (self.fp16 or self.optim not in ("adamw_torch", "adamw_torch_fused")):
            raise ValueError("--soap requires torch's AdamW in fp32 or bf16; remove --fp16 and --optim")
        if "tensorboard" in self.report_to and not is_tensorboard_available():
            raise ValueError("--report_to tensorboard requires TensorBoard; run `pip install tensorboard`")
        if self.n_gpu > 1:
            self._n_gpu = 1  # Disable DataParallel: multi-GPU runs use one process per GPU, via `accelerate launch`.

    @property
    def hardware(self) -> str:
        """The process count, the device and the precision, for logs and the model card."""
        precision = "fp16" if self.fp16 else "bf16" if self.bf16 else "int8" if self.int8 else "fp32"
        return f"{self.world_size} × {describe_device(self.device)}, {precision}"

    def resolve_defaults(self, turn_count: int) -> None:
        """Set the defaults that depend on the number of training turns."""
        if self.per_device_train_batch_size is None:
            self.per_device_train_batch_size = 16 if turn_count >= 2000 else 8
        if self.num_train_epochs is None:
            self.num_train_epochs = min(8, max(3, 1200 // turn_count))


@dataclass
class RunArguments:
    """All parsed arguments of a run."""

    model: ModelArguments
    data: DataArguments
    training: TwoStageArguments
