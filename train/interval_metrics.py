"""Accumulate training metrics between two log entries."""

import time
from collections import Counter, defaultdict

import psutil
import torch
from accelerate.utils import gather_object
from torch import Tensor
from transformers.utils import ModelOutput

from ..models.modeling_utils import compute_slot_usage


class IntervalMetrics:
    """The outputs of the batches since the last log entry. They stay on the device until `compute_metrics`."""

    def __init__(self) -> None:
        self.start_time = time.perf_counter()
        self.examples_by_stage = Counter[int]()
        self.tensors: dict[str, list[Tensor]] = defaultdict(list)

    def record_batch(self, output: ModelOutput, batch_size: int, stage: int) -> None:
        """Record the `losses` of `output`, and the `(batch_size, slots)` weights of each memory."""
        self.examples_by_stage[stage] += batch_size
        for name, loss in output["losses"].items():
            self.tensors[f"{name}_loss"].append(loss.detach().reshape(1))
        for name, value in output.items():
            if name.endswith("_weights"):
                self.tensors[name].append(value.detach())

    def compute_metrics(self, device: torch.device) -> dict[str, float]:
        """Return the losses, slot usage and throughput over all processes, and this process's memory usage."""
        local_tensors = {name: torch.cat(batches).cpu() for name, batches in self.tensors.items()}
        tensors_per_process = gather_object([local_tensors])
        # With mixed stages, throughput is reported in turns, and its time includes the stage 1 steps.
        stage = max(self.examples_by_stage)
        metrics: dict[str, float] = {"stage": stage}
        for name in sorted(local_tensors, key=lambda name: name != "lm_loss"):
            merged = torch.cat([tensors[name] for tensors in tensors_per_process if name in tensors])
            if name.endswith("_loss"):
                metrics[name] = merged.mean().item()
            else:
                memory_name = name.removesuffix("_weights")
                metrics |= {f"{memory_name}_{key}": value for key, value in compute_slot_usage(merged).items()}

        metrics["seconds"] = time.perf_counter() - self.start_time
        unit = "pairs" if stage == 1 else "turns"
        metrics[f"{unit}_per_second"] = sum(gather_object([self.examples_by_stage[stage]])) / metrics["seconds"]
        used_bytes = torch.cuda.memory_reserved() if device.type == "cuda" else psutil.Process().memory_info().rss
        metrics["memory_gib"] = used_bytes / 2**30
        return metrics
