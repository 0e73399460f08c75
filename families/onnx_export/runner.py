"""Run the exported graphs in ONNX Runtime, and compare them with the model."""

from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor
from torch.nn import functional as F

from ...model_cards.writer import EXAMPLE_PERSONA, EXAMPLE_QUERIES
from ...models.modeling_lmedr import LmedrForConditionalGeneration
from ...models.tokenization_utils import DialogueTokenizer, build_system_message


class OnnxRunner:
    """The encoder and the decoder of the export in `directory`, with torch's thread count."""

    def __init__(self, directory: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        self.encoder, self.decoder = (
            onnxruntime.InferenceSession(next(directory.glob(f"onnx/{name}_*.onnx")), options)
            for name in ("encoder", "decoder")
        )

    def compute_logits(self, input_ids: Tensor, attention_mask: Tensor, decoder_input_ids: Tensor) -> Tensor:
        """Return the `(batch_size, length, vocab_size)` logits of `decoder_input_ids`, with teacher forcing."""
        (encoded,) = self.encoder.run(None, {"input_ids": input_ids.numpy(), "attention_mask": attention_mask.numpy()})
        inputs = {"input_ids": decoder_input_ids.numpy(), "encoder_hidden_states": encoded}
        for cache_input in self.decoder.get_inputs():
            if cache_input.name not in inputs:
                _, head_count, _, head_dim = cache_input.shape
                inputs[cache_input.name] = np.zeros((len(input_ids), head_count, 0, head_dim), np.float32)
        return torch.from_numpy(self.decoder.run(["logits"], inputs)[0])


@torch.no_grad()
def measure_divergence(runner: OnnxRunner, model: LmedrForConditionalGeneration, tokenizer: DialogueTokenizer) -> float:
    """Return the KL divergence from the model's predictions to the graphs', in nats per token of an example reply."""
    messages = [build_system_message(EXAMPLE_PERSONA), {"role": "user", "content": EXAMPLE_QUERIES["Pets"]}]
    inputs = tokenizer.encode_conversations([messages])
    (reply_ids,) = tokenizer.encode_sentences([" ".join(EXAMPLE_PERSONA)])
    decoder_input_ids = torch.tensor([model.config.reply_prefix + reply_ids])
    expected = model(**inputs, decoder_input_ids=decoder_input_ids).logits[0].log_softmax(-1)  # (length, vocab_size)
    actual = runner.compute_logits(**inputs, decoder_input_ids=decoder_input_ids)[0].log_softmax(-1)
    return F.kl_div(actual, expected, reduction="batchmean", log_target=True).item()
