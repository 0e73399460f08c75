"""The `lmedr.pipeline` entry point."""

from ..models.pipeline_lmedr import PersonaChatPipeline
from .bundled import BUNDLED_MODEL
from .hardware import log_hardware, optimize_for_latency
from .loading import load_model


def pipeline(model: str = BUNDLED_MODEL, trust_remote_code: bool = False, fp32: bool = False) -> PersonaChatPipeline:
    """Load a model as a `persona-chat` pipeline.

    Args:
        model: The directory, Hub name or `bundled:NAME` of a complete model or an adapter.
        trust_remote_code: Whether to run the code of a model that is not one of this package's classes.
        fp32: Whether to compute in fp32. The default is chat's precision: int8 on an x86 CPU, and bf16 on a GPU.
    """
    dialogue_model, tokenizer = load_model(model, trust_remote_code)
    dialogue_model = dialogue_model.float() if fp32 else optimize_for_latency(dialogue_model)
    log_hardware(dialogue_model)
    return PersonaChatPipeline(dialogue_model, tokenizer, device=dialogue_model.device)
