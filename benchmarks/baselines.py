"""A baseline that computes LMEDR on stock BART, and repeats the context and persona passes for every candidate."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import BartForConditionalGeneration


def pad_sequences(sequences: list[list[int]], pad_token_id: int, length: int | None = None) -> Tensor:
    length = length or max(map(len, sequences))
    return torch.tensor([sequence + [pad_token_id] * (length - len(sequence)) for sequence in sequences])


class StockLmedr(nn.Module):
    """LMEDR as published: decoding starts at `<response>`. Vocabulary logits are computed for references only."""

    def __init__(self, bart: BartForConditionalGeneration, tokenizer: Any, slot_count: int = 10) -> None:
        super().__init__()
        self.bart = bart
        self.tokenizer = tokenizer
        hidden_size = bart.config.d_model
        self.entailment = nn.Parameter(0.05 * torch.randn(slot_count, hidden_size), requires_grad=False)
        self.discourse = nn.Parameter(0.05 * torch.randn(slot_count, hidden_size))
        self.entailment_head = nn.Linear(hidden_size, slot_count)
        self.discourse_head = nn.Linear(hidden_size, slot_count)
        self.bow_head = nn.Linear(hidden_size, bart.config.vocab_size)
        self.choice_head = nn.Linear(hidden_size, 1)

    def build_batch(self, examples: list[dict[str, Any]], padded_lengths: dict[str, int]) -> dict[str, Tensor]:
        """Build one row per candidate, reference first. `padded_lengths` maps tensor names to fixed lengths."""
        tokenizer = self.tokenizer
        sequences = dict[str, list[list[int]]](context=[], persona=[], replies=[])
        for example in examples:
            context = example["input_ids"]
            for reply in [example["labels"], *example["distractor_ids"]]:
                sequences["context"].append(context)
                sequences["persona"].append(context[: context.index(tokenizer.query_token_id)])
                sequences["replies"].append(reply)
        pad_token_id = tokenizer.pad_token_id
        device = self.bart.device
        return {
            name: pad_sequences(ids, pad_token_id, padded_lengths.get(name)).to(device)
            for name, ids in sequences.items()
        }

    def encode_context(self, context: Tensor, persona: Tensor) -> tuple[Any, Tensor, Tensor]:
        """Return the encoder outputs, the attention mask, and the sum of both latents, (batch, hidden_size)."""
        encoder = self.bart.get_encoder()
        pad_token_id = self.tokenizer.pad_token_id
        encoder_outputs = encoder(context, context != pad_token_id)
        persona_state = encoder(persona, persona != pad_token_id).last_hidden_state[:, 0]
        latent = self.entailment_head(persona_state).softmax(-1) @ self.entailment
        latent = latent + self.discourse_head(encoder_outputs.last_hidden_state[:, 0]).softmax(-1) @ self.discourse
        return encoder_outputs, context != pad_token_id, latent

    def forward(self, context: Tensor, persona: Tensor, replies: Tensor, candidate_count: int) -> tuple[Tensor, Tensor]:
        """Return the loss of Eq. 19, and the candidate scores, (turns, candidate_count)."""
        encoder_outputs, attention_mask, latent = self.encode_context(context, persona)
        decoder = self.bart.get_decoder()
        pad_token_id = self.tokenizer.pad_token_id
        embeddings = decoder.embed_tokens(F.pad(replies[:, :-1], (1, 0), value=self.tokenizer.response_token_id))
        embeddings = torch.cat([embeddings[:, :1] + latent[:, None], embeddings[:, 1:]], 1)
        hidden_states = decoder(
            inputs_embeds=embeddings,
            encoder_hidden_states=encoder_outputs.last_hidden_state,
            encoder_attention_mask=attention_mask,
            use_cache=False,
        ).last_hidden_state
        last_indices = (replies != pad_token_id).sum(1) - 1
        last_states = hidden_states[torch.arange(len(hidden_states)), last_indices]  # (rows, hidden_size)
        scores = self.choice_head(last_states).view(-1, candidate_count).float()
        references = replies[::candidate_count]
        logits = self.bart.lm_head(hidden_states[::candidate_count]).flatten(0, 1).float()
        lm_loss = F.cross_entropy(logits, references.flatten(), ignore_index=pad_token_id)
        bow_log_probs = self.bow_head(latent[::candidate_count]).float().log_softmax(-1)  # (turns, vocab_size)
        bow_loss = -bow_log_probs.gather(1, references)[references != pad_token_id].mean()
        orthogonality_loss = (F.normalize(self.entailment) @ F.normalize(self.discourse).T).square().sum()
        choice_loss = -scores.log_softmax(-1)[:, 0].mean()
        return lm_loss + bow_loss + choice_loss + orthogonality_loss, scores

    def generate(self, context: Tensor, persona: Tensor, **generation_kwargs: Any) -> Tensor:
        encoder_outputs, attention_mask, latent = self.encode_context(context, persona)
        pending_latents = [latent.repeat_interleave(generation_kwargs["num_beams"], 0)[:, None]]

        def add_latent_once(module: nn.Module, inputs: Any, embeddings: Tensor) -> Tensor:
            return embeddings + pending_latents.pop() if pending_latents else embeddings

        with self.bart.get_decoder().embed_tokens.register_forward_hook(add_latent_once):
            return self.bart.generate(
                encoder_outputs=encoder_outputs, attention_mask=attention_mask, **generation_kwargs
            )
