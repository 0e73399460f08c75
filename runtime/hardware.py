"""Select the device and precision, and describe them for logs and results."""

import logging
import platform
from pathlib import Path

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from transformers import PreTrainedModel

from ..models.int8 import enable_int8, supports_int8, uses_int8

logger = logging.getLogger(__name__)


def must_use_cpu() -> bool:
    """Return whether there is no accelerator, or `--device cpu` has set `ACCELERATE_USE_CPU`."""
    return parse_flag_from_env("ACCELERATE_USE_CPU") or not torch.accelerator.is_available()


def disable_cudnn_attention() -> None:
    """Disable cuDNN attention, which builds an execution plan for each new shape. Nearly every batch has a new one."""
    torch.backends.cuda.enable_cudnn_sdp(False)


def get_process_state() -> PartialState:
    """Return accelerate's state, which has the device and rank of this process."""
    disable_cudnn_attention()
    return PartialState(cpu=must_use_cpu())


def has_bf16(device: torch.device) -> bool:
    """Return whether `device` supports bf16 natively. Emulated bf16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if device.type != "cpu":
        return False
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_tile"))


def create_autocast_context(device: torch.device, bf16: bool | None = None) -> torch.autocast:
    """Create a bf16 autocast context. With `bf16=None` it is enabled if `device` supports bf16."""
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device) if bf16 is None else bf16)


def optimize_for_latency(model: PreTrainedModel) -> PreTrainedModel:
    """Convert `model` in place to its device's lowest-latency precision. Autocast would recast it for every reply."""
    if supports_int8(model.device):
        enable_int8(model.float())
    elif has_bf16(model.device):
        model.to(torch.bfloat16)
    return model


def get_precision(model: PreTrainedModel, use_autocast: bool = False) -> str:
    """Return the precision in which `model` computes: `bf16`, `int8` or `fp32`."""
    if use_autocast or model.dtype == torch.bfloat16:
        return "bf16"
    return "int8" if uses_int8(model) else "fp32"


def describe_device(device: torch.device) -> str:
    """Return the hardware name of `device`, with the thread count for a CPU."""
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{name}, {torch.get_num_threads()} thread(s)" if device.type == "cpu" else f"{name} ({device.type})"


def log_hardware(model: PreTrainedModel, use_autocast: bool = False) -> str:
    """Log and return the device and precision of `model`."""
    description = f"{describe_device(model.device)}, {get_precision(model, use_autocast)}"
    logger.info("using %s", description)
    return description
