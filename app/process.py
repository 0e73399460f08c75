"""Process-wide setup for the `lmedr` command: the device, the allocator and the distributed process group."""

import atexit
import ctypes
import gc
import os
import platform
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError

# Parameters of `mallopt`, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4
OMP_PAUSE_SOFT = 1  # From omp.h.


def select_device(device: str) -> None:
    """Set the environment variables that select `device`, and raise an `InputError` if it is an unavailable GPU."""
    if not (match := re.fullmatch(r"auto|cpu|cuda(?::(\d{1,3}))?", device)):
        raise InputError(f"--device must be auto, cpu, cuda or cuda:N, not {device!r}")
    if device == "cpu":
        os.environ["ACCELERATE_USE_CPU"] = "true"
    if match[1]:
        if "LOCAL_RANK" in os.environ:
            raise InputError("a launcher assigns each process a GPU; remove --device, and set CUDA_VISIBLE_DEVICES")
        device_index = int(match[1])
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")  # If it is set, `device_index` indexes its list.
        device_id = match[1] if visible_devices is None else "".join(visible_devices.split(",")[device_index:][:1])
        os.environ["CUDA_VISIBLE_DEVICES"] = device_id
    if device.startswith("cuda"):
        import torch

        if not torch.cuda.is_available():
            raise InputError(f"--device {device}: torch {torch.__version__} sees no such GPU; check the GPU driver")


def keep_freed_memory() -> None:
    """Stop glibc from returning large freed blocks to the kernel, which would zero their pages again at every step."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_MAX, 0)
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, -1)


@contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """Pause the collector, which would repeatedly scan the objects of torch and transformers while they load."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def release_freed_memory() -> None:
    """Collect garbage, and make glibc return the free pages between allocated blocks to the kernel."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_openmp_threads() -> None:
    """End the OpenMP threads that torch started for the calling thread. They restart with its next operation.

    Each calling thread has its own. Once a process has more of them than CPUs, GNU OpenMP makes them sleep between
    operations, which slows a reply's many small ones by more than half.
    """
    if platform.libc_ver()[0] == "glibc" and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        pause(OMP_PAUSE_SOFT)


@contextmanager
def destroy_process_group_at_exit() -> Iterator[None]:
    """Destroy the process group at exit, since a communication thread that outlives the interpreter can abort it.

    After an exception an NCCL group is not destroyed, as that would block on processes that are still in a collective.
    """
    succeeded = False
    try:
        yield
        succeeded = True
    finally:
        distributed = sys.modules.get("torch.distributed")  # Most commands never import torch.
        is_in_group = distributed is not None and distributed.is_available() and distributed.is_initialized()
        if distributed is not None and is_in_group and (succeeded or distributed.get_backend() == "gloo"):
            atexit.register(distributed.destroy_process_group)
            atexit.register(gc.collect)  # Runs first: a finished Trainer's reference cycles still hold the group.
