"""Algorithm 1 as a `Seq2SeqTrainer`. An epoch runs stage 1, if the model has one, and then stage 2."""

import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import TrainerCallback, TrainerControl, TrainerState

from ..corpora.encoded import EncodedPairs, EncodedTurns
from ..corpora.files import sanitize_for_terminal
from ..evaluate_scripts.metrics.bootstrap import compute_metric_values
from ..evaluate_scripts.metrics.convai2 import compute_convai2_metrics
from ..evaluate_scripts.metrics.model_scores import compute_model_statistics
from ..families import FAMILIES
from ..models.modeling_utils import HubModel
from ..runtime.adapters import Adapter
from ..runtime.inference import EvaluationInterruptedError, InferenceRunner
from ..runtime.loading import load_adapter_weights
from .arguments import TwoStageArguments
from .batching import BatchSchedule
from .checkpoints.trainer import ResumableTrainer
from .held_out_scoring import sample_ranked_indices, score_held_out_turns
from .interval_metrics import IntervalMetrics
from .soap import Soap

logger = logging.getLogger(__name__)

SAMPLE_REPLY_COUNT = 3


class EpochCallback(TrainerCallback):
    """Reshuffle at the start of an epoch, log after each stage, and evaluate, save and log replies at its end."""

    def __init__(self, schedule: BatchSchedule, eval_turns: EncodedTurns | None) -> None:
        self.schedule = schedule
        self.eval_turns = eval_turns

    def on_epoch_begin(self, args: TwoStageArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.schedule.start_epoch(state.global_step // self.schedule.steps_per_epoch)

    def on_step_end(self, args: TwoStageArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._is_epoch_end(state):
            control.should_log = control.should_save = control.should_evaluate = True
        if (
            state.global_step % self.schedule.steps_per_epoch == self.schedule.stage_1_steps
            and not self.schedule.mix_stages
        ):
            control.should_log = True
        if not self.eval_turns:
            control.should_evaluate = False
        if control.should_evaluate:  # Any evaluated step can become the best checkpoint.
            control.should_save = True

    def on_epoch_end(
        self, args: TwoStageArguments, state: TrainerState, control: TrainerControl, model: HubModel, **_: Any
    ) -> None:
        if self._is_epoch_end(state):
            self._log_replies(InferenceRunner(model, bf16=args.bf16, progress=False))

    def _is_epoch_end(self, state: TrainerState) -> bool:
        return state.global_step % self.schedule.steps_per_epoch == 0 or state.global_step == state.max_steps

    def _log_replies(self, runner: InferenceRunner) -> None:
        """Log the replies to `SAMPLE_REPLY_COUNT` turns, which are the same in every epoch."""
        source = self.eval_turns or self.schedule.turns
        stride = max(1, len(source) // SAMPLE_REPLY_COUNT)
        turns = source.turns[stride // 2 :: stride][:SAMPLE_REPLY_COUNT]
        # Sampling would advance the RNG, and so change the rest of the run.
        replies = runner.generate_replies(EncodedTurns(turns, source.tokenizer), do_sample=False, use_cache=True)
        for turn, reply in zip(turns, replies, strict=True):
            logger.info(
                "    %s  ->  %s", sanitize_for_terminal(turn.query[-80:]) or "(no query)", sanitize_for_terminal(reply)
            )


class TwoStageTrainer(ResumableTrainer):
    """A trainer for `pairs` (stage 1) and `turns` (stage 2). With an `adapter`, checkpoints contain only that."""

    def __init__(
        self,
        model: HubModel,
        args: TwoStageArguments,
        turns: EncodedTurns,
        pairs: EncodedPairs | None = None,
        eval_turns: EncodedTurns | None = None,
        num_distractors: int = 4,
        callbacks: list[TrainerCallback] | None = None,
        adapter: Adapter | None = None,
    ) -> None:
        self.adapter = adapter
        self.family = FAMILIES[model.config.model_type]
        self.batch_schedule = BatchSchedule(
            turns,
            pairs,
            batch_size=args.per_device_train_batch_size,
            nli_batch_size=args.nli_batch_size,
            batches_per_step=args.gradient_accumulation_steps * args.world_size,
            num_distractors=num_distractors if model.config.use_choice_head else 0,
            seed=args.seed if args.data_seed is None else args.data_seed,
            order=self.family.get_batch_order(model.config.to_dict()),
            distractors_from_batch=args.distractors_from_batch,
            mix_stages=args.mix_stages,
            match_batches=args.match_batches,
            context_dropout=args.context_dropout,
        )
        super().__init__(
            model,
            args,
            train_dataset=self.batch_schedule,
            eval_dataset=eval_turns,
            processing_class=turns.tokenizer,
            callbacks=[EpochCallback(self.batch_schedule, eval_turns), *(callbacks or [])],
        )
        self.interval_metrics = IntervalMetrics()
        if args.soap:
            _, optimizer_kwargs = self.get_optimizer_cls_and_kwargs(args)
            self.optimizer_cls_and_kwargs = (Soap, optimizer_kwargs)

    def create_optimizer(self, *args: Any, **kwargs: Any) -> torch.optim.Optimizer:
        """Create the optimizer, with separate groups at `new_learning_rate` for parameters that the backbone lacks."""
        has_optimizer = self.optimizer is not None
        optimizer = super().create_optimizer(*args, **kwargs)
        if has_optimizer or self.args.new_learning_rate is None:
            return optimizer
        added_parameters = {self.model.get_parameter(name) for name in self.family.get_new_parameter_names(self.model)}
        for group in list(optimizer.param_groups):
            moved_parameters = [parameter for parameter in group["params"] if parameter in added_parameters]
            group["params"] = [parameter for parameter in group["params"] if parameter not in added_parameters]
            optimizer.add_param_group(group | {"params": moved_parameters, "lr": self.args.new_learning_rate})
        return optimizer

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """Save the model, or only the adapter without the frozen weights."""
        if self.adapter is None:
            super().save_model(output_dir, _internal_call)
        elif self.args.should_save:
            self.adapter.save_pretrained(output_dir or self.args.output_dir)

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: nn.Module | None = None) -> None:
        if self.adapter is None:
            super()._load_from_checkpoint(resume_from_checkpoint, model)
        else:
            self.adapter.load_state_dict(load_adapter_weights(resume_from_checkpoint))

    def compute_loss(self, model: nn.Module, inputs: dict[str, Any], **kwargs: Any) -> Tensor:
        output = model(**inputs, return_logits=False)
        stage = 1 if inputs.get("entailment") else 2
        self.interval_metrics.record_batch(output, len(inputs["labels"]), stage)
        return output["loss"]

    def log(self, logs: dict[str, float], start_time: float | None = None) -> None:
        if "loss" in logs:
            logs.update(self.interval_metrics.compute_metrics(self.args.device))
            self.interval_metrics = IntervalMetrics()
        for name in ("train_samples_per_second", "total_flos"):  # Trainer assumes padded batches of equal size.
            logs.pop(name, None)
        super().log(logs, start_time)

    def _select_ranked_indices(self, turns: EncodedTurns) -> Sequence[int]:
        """Select the turns to rank: all if ranking is free or selects the best checkpoint, and otherwise a sample."""
        if not self.model.config.use_choice_head or self.args.metric_for_best_model == "hits_at_1":
            return range(len(turns))
        schedule = self.batch_schedule
        interval_steps = min(schedule.steps_per_epoch, self.state.max_steps)
        if self.args.eval_strategy == "steps":
            interval_steps = min(interval_steps, self.state.eval_steps)
        return sample_ranked_indices(turns, len(schedule.turns) * interval_steps // schedule.steps_per_epoch)

    def evaluate(self, eval_dataset: EncodedTurns | None = None, *args: Any, **kwargs: Any) -> dict[str, float]:
        start_time = time.perf_counter()
        turns = eval_dataset or self.eval_dataset
        ranked_indices = self._select_ranked_indices(turns)
        show_progress = not self.args.disable_tqdm
        runner = InferenceRunner(
            self.model, self.args.per_device_eval_batch_size, self.args.bf16, show_progress, self.is_interrupted
        )
        try:
            scores = score_held_out_turns(runner, turns, ranked_indices)
            metrics = {"turns": len(scores), **compute_metric_values(compute_model_statistics(scores))}
            if "hits_at_1" in metrics and len(ranked_indices) < len(turns):
                metrics["ranked_turns"] = len(ranked_indices)
            if self.args.predict_with_generate:
                metrics |= compute_convai2_metrics(
                    runner.generate_replies(turns), [[turn.reply.text] for turn in turns.turns]
                )
        except EvaluationInterruptedError:  # The next checkpoint stores this entry, and resuming reruns the evaluation.
            self.state.log_history.append({"step": self.state.global_step, "evaluation_is_due": True})
            self.control.should_training_stop = True
            return {f"eval_{self.args.metric_for_best_model}": math.nan}
        metrics = {f"eval_{name}": value for name, value in metrics.items()}
        self.interval_metrics.start_time += time.perf_counter() - start_time  # Exclude evaluation from the throughput.
        self.log(dict(metrics))
        self.control: TrainerControl = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics
