"""The `AutoConfig` entry of an adapter directory, which transformers cannot load. This file is saved with it."""

from typing import Any, NoReturn

from transformers import PreTrainedConfig


class AdapterConfig(PreTrainedConfig):
    """A config that replaces transformers' error about an unknown `model_type` with one that names the remedy."""

    @classmethod
    def from_pretrained(cls, path: str, /, **kwargs: Any) -> NoReturn:
        # Not ValueError or OSError, which `AutoTokenizer` would suppress.
        raise RuntimeError(
            f"{path} is an lmedr adapter, which has no base weights; run `lmedr export {path} "
            "DIRECTORY` and load DIRECTORY, or load the adapter with `lmedr.pipeline`"
        )
