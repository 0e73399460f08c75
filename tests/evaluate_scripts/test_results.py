from dataclasses import dataclass

from lmedr.evaluate_scripts.results import build_results_fingerprint


@dataclass
class Flags:
    seed: int = 0


@dataclass
class ExtendedFlags(Flags):
    temperature: float | None = None


def test_fingerprint_ignores_unset_flags(lmedr_directory):
    original, unset, zero = (
        build_results_fingerprint(flags, str(lmedr_directory), "turns")
        for flags in (Flags(), ExtendedFlags(), ExtendedFlags(temperature=0))
    )
    assert original == unset != zero
