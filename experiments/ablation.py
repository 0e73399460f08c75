"""The variants of a paper's ablation table, as systems to compare."""

from collections.abc import Sequence

from ..errors import InputError
from ..train.parsing import parse_train_arguments
from .comparison import System


def build_ablation_systems(train_flags: Sequence[str], output_dir: str) -> list[System]:
    """Build a system for each variant of the family that `train_flags` select, with the baseline first."""
    settings = parse_train_arguments([*train_flags, f"--output_dir={output_dir}"])
    if any(flag.startswith("--variant") for flag in train_flags):
        raise InputError("--variant does not apply to an ablation, which trains every variant; drop it")
    variants = settings.model.family.variants
    return [System(name, variant.title, [*train_flags, f"--variant={name}"]) for name, variant in variants.items()]
