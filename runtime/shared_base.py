"""Load many models in one process. Adapters of the same base model share its weights and its tokenizer."""

from collections import Counter
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from ..models.modeling_utils import HubModel
from ..models.pipeline_lmedr import PersonaChatPipeline
from ..models.retrieval import SentenceEncoder
from ..models.tokenization_utils import DialogueTokenizer
from .adapters import Adapter, AdapterRecord, StateDict
from .hardware import log_hardware, optimize_for_latency
from .loading import load_adapter_record, load_adapter_weights, load_model


class CastingLinear(nn.Linear):
    """A linear layer without bias that computes in the dtype of its input, whatever the dtype of its weight."""

    def forward(self, hidden_states: Tensor) -> Tensor:
        return F.linear(hidden_states, self.weight.to(hidden_states.dtype))


def load_pipelines(model_names: Sequence[str], trust_remote_code: bool = False) -> list[PersonaChatPipeline]:
    """Load a pipeline for each of `model_names`. An adapter that shares its base with no other is merged, for speed."""
    records = [load_adapter_record(model_name) for model_name in model_names]
    adapter_counts = Counter(get_base_key(record) for record in records if record)
    base_states: dict[tuple[object, ...], StateDict] = {}
    tokenizers: dict[str, DialogueTokenizer] = {}
    sentence_encoders: dict[str, SentenceEncoder] = {}
    chat_pipelines = []
    for model_name, record in zip(model_names, records, strict=True):
        if record and adapter_counts[get_base_key(record)] > 1:
            shared_state = base_states.setdefault(get_base_key(record), {})
            model, tokenizer = load_unmerged_adapter(model_name, record, shared_state, trust_remote_code)
            tokenizer_key = repr((record.base, type(tokenizer), record.tokenizer_settings))
            tokenizer = tokenizers.setdefault(tokenizer_key, tokenizer)
        else:
            model, tokenizer = load_model(model_name, trust_remote_code)
            optimize_for_latency(model)
        chat = PersonaChatPipeline(model, tokenizer, device=model.device)
        sentence_encoder = chat.reply_generator.sentence_encoder
        chat.reply_generator.sentence_encoder = sentence_encoders.setdefault(sentence_encoder.name, sentence_encoder)
        chat_pipelines.append(chat)
        chat.reply_generator.prefix_cache = chat_pipelines[0].reply_generator.prefix_cache  # One limit for all.
    log_hardware(chat_pipelines[0].model)
    return chat_pipelines


def get_base_key(record: AdapterRecord) -> tuple[object, ...]:
    """Return a key that is equal for adapters that can share frozen weights."""
    return record.base_digest, *record.marker_ids


def load_unmerged_adapter(
    model_name: str, record: AdapterRecord, shared_state: StateDict, trust_remote_code: bool
) -> tuple[HubModel, DialogueTokenizer]:
    """Load an adapter without merging it, on the frozen weights that the first call puts in `shared_state`."""
    from peft.tuners.lora import LoraLayer  # It takes seconds to import.

    model, tokenizer = load_model(model_name, trust_remote_code, merge_adapter=False)
    adapter = Adapter(model, tokenizer, record.base, record.rank, bf16=False)
    adapter_state = load_adapter_weights(model_name)
    adapter.load_state_dict(adapter_state)
    for name, parameter in optimize_for_latency(model).named_parameters():
        if not parameter.requires_grad:
            parameter.data = shared_state.setdefault(name, parameter.data)

    # The LoRA matrices are most of an adapter, so they stay in the dtype of the file, which is usually fp16.
    for key, parameter in adapter.get_trainable_parameters().items():
        if ".lora_" in key:
            parameter.data = adapter_state[key].to(parameter.device, copy=True)
    for module in model.modules():
        if isinstance(module, LoraLayer):
            for projection in (*module.lora_A.values(), *module.lora_B.values()):
                projection.__class__ = CastingLinear
    return model.eval(), tokenizer
