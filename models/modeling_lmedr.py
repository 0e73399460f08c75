"""LMEDR (Chen et al., 2023): BART with an entailment memory and a discourse memory. Equation numbers are the paper's.

The file follows a forward pass: outputs, memories, encoder, decoder, heads, losses, and the model that combines them.
The BART layers run on packed tokens (`packed_bart.py`), with indices that `packed_batches.py` computes on the CPU.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import BartForConditionalGeneration, Cache, EncoderDecoderCache, GenerationConfig, GenerationMixin
from transformers import initialization as init
from transformers.modeling_outputs import BaseModelOutputWithPastAndCrossAttentions, Seq2SeqLMOutput
from transformers.models.bart.modeling_bart import (
    BartAttention,
    BartClassificationHead,
    BartDecoder,
    BartEncoder,
    BartPreTrainedModel,
)
from transformers.utils import ModelOutput, can_return_tuple
from transformers.utils.deprecation import deprecate_kwarg

from .candidate_sampling import SUPPORTED_GENERATION_FIELDS, sample_sequences
from .configuration_lmedr import LmedrConfig
from .fused_cross_entropy import compute_token_nll
from .generation import SequencesCallback
from .incremental_decoder import IncrementalDecoder
from .incremental_encoder import IncrementalEncoder
from .incremental_layers import project_cross_keys_values
from .int8 import bind_linear_layers
from .modeling_utils import START_TOKEN_IN_LABELS_MESSAGE, HubModel, compute_mutual_information, validate_decoder_inputs
from .packed_bart import gather_rows, run_decoder_layers, run_encoder_layers
from .packed_batches import (
    PackedDecoderBatch,
    PackedEncoderBatch,
    build_memory_mask,
    count_context_copies,
    mask_history,
    prepare_context_ids,
    stack_replies,
)
from .packing import copy_to_device
from .prefix_cache import PrefixCache
from .tokenization import LmedrTokenizer

# Fields of a BART config that describe the checkpoint and its task, not its architecture.
TASK_FIELDS = {"model_type", "architectures", "id2label", "label2id", "problem_type", "transformers_version", "dtype"}


# Outputs


@dataclass
class LmedrEncoderOutput(ModelOutput):
    """The encoder's output. `generate()` repeats each field for the beams or samples of a turn.

    Args:
        last_hidden_state: `(batch_size, length, hidden_size)`, with zeros for padding.
        input_ids: `(batch_size, length)` on the CPU, with -1 for padding.
        entailment_latent, discourse_latent: `(batch_size, hidden_size)`, z and z^d, for each enabled memory.
        entailment_weights, discourse_weights: `(batch_size, slots)`, pi and rho (Eqs. 4 and 9).
    """

    last_hidden_state: Tensor
    input_ids: Tensor = None  # type: ignore[assignment]  # `ModelOutput` allows no second field without a default.
    entailment_latent: Tensor | None = None
    discourse_latent: Tensor | None = None
    entailment_weights: Tensor | None = None
    discourse_weights: Tensor | None = None
    hidden_states: None = None
    attentions: None = None


@dataclass
class ScoredBatch:
    """The argument of the `losses` hook.

    Args:
        entailment: Whether this is a stage-1 batch, whose replies are hypotheses.
        latent: `(batch_size, hidden_size)`, the vector added to the decoder's input.
        targets, target_turns: `(tokens,)`, the token ids of the reference replies, and the batch index of each.
        target_states: `(tokens, hidden_size)`, the decoder state that predicts each target.
        token_nll: `(tokens,)`, the negative log-likelihood of each target.
        choice_scores: `(batch_size, replies)`, with the reference at index 0.
        contradiction_scores: `(batch_size, replies)`, the logits of the contradiction head.
        verdicts: `(batch_size,)`, the NLI labels: +1 for entailment, 0 for neutral and -1 for contradiction.
    """

    entailment: bool
    encoded: LmedrEncoderOutput
    latent: Tensor | None
    targets: Tensor
    target_turns: Tensor
    target_states: Tensor
    token_nll: Tensor
    choice_scores: Tensor | None
    contradiction_scores: Tensor | None
    verdicts: Tensor | None


@dataclass
class LmedrOutput(Seq2SeqLMOutput):
    """`Seq2SeqLMOutput` with a field for each term of `loss`. A term that does not apply is `None`.

    Args:
        erm_loss: Eq. 7, the paper's only loss in stage 1.
        lm_loss, bow_loss, choice_loss, orthogonality_loss: Eqs. 16, 15, 18 and 12, before weighting.
        information_loss: In both stages, if `config.information_weight` is nonzero. It is summed over the memories.
        reply_nll: `(batch_size,)`, the negative log-likelihood of each reference reply, summed over its tokens.
        choice_scores: `(batch_size, 1 + distractors)`, with the reference at index 0 and -inf for padding.
        candidate_nll: The same shape. With `return_candidate_nll`, the negative log-likelihood of each candidate.
        contradiction_scores: In stage 1, the logit that each candidate contradicts the premise.
        entailment_weights, discourse_weights: `(batch_size, slots)`, Eqs. 4 and 9.
        losses: Every term by its short name, such as `lm`, including those of a subclass. The trainer logs these.
    """

    erm_loss: Tensor | None = None
    lm_loss: Tensor | None = None
    bow_loss: Tensor | None = None
    choice_loss: Tensor | None = None
    orthogonality_loss: Tensor | None = None
    information_loss: Tensor | None = None
    reply_nll: Tensor | None = None
    choice_scores: Tensor | None = None
    candidate_nll: Tensor | None = None
    contradiction_scores: Tensor | None = None
    entailment_weights: Tensor | None = None
    discourse_weights: Tensor | None = None
    losses: dict[str, Tensor] | None = None


# Memories


class LmedrMemory(nn.Module):
    """Learned slots, and the head that weights them for an input (Eqs. 3 to 5, 9 and 10)."""

    def __init__(self, config: LmedrConfig, slots: int) -> None:
        super().__init__()
        self.slots = nn.Parameter(torch.empty(slots, config.d_model))
        self.head = LmedrHead(config, slots)
        self.normalize_input = config.memory_input == "mean"

    def forward(self, states: Tensor, frozen: bool = False) -> tuple[Tensor, Tensor]:
        """Compute the weighted sum of the slots for each input.

        Args:
            states: `(batch_size, hidden_size)`
            frozen: Detaches the slots. The optimizer then skips them, so momentum and weight decay do not apply.

        Returns:
            The `(batch_size, hidden_size)` latents and the `(batch_size, slots)` weights.
        """
        if self.normalize_input:  # BART's states have a small norm, so the head would need many steps to separate them.
            states = F.layer_norm(states, states.shape[-1:])
        weights = self.head(states).softmax(-1)
        slots = self.slots.detach() if frozen else self.slots
        latents = (weights[:, :, None] * slots).sum(1)  # Not a matmul, which autocast would round.
        return latents.to(slots.dtype), weights


# Encoder


class LmedrPreTrainedModel(BartPreTrainedModel):
    config: LmedrConfig
    config_class = LmedrConfig
    _supports_flash_attn = False
    _supports_flex_attn = False

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, LmedrMemory):
            init.normal_(module.slots, std=self.config.memory_init_std)
        if isinstance(module, EmbeddingBowHead):
            init.zeros_(module.bias)


class LmedrEncoder(LmedrPreTrainedModel, BartEncoder):
    """BART's encoder and both memories. `generate()` calls it once, and passes the latents on with the states."""

    def __init__(self, config: LmedrConfig) -> None:
        super().__init__(config)
        self.entailment_memory = LmedrMemory(config, config.entailment_slots) if config.use_entailment_memory else None
        self.discourse_memory = LmedrMemory(config, config.discourse_slots) if config.use_discourse_memory else None
        self.last_query_embedding = nn.Embedding(1, config.d_model) if config.mark_last_query else None
        self.post_init()

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, entailment: bool = False, **kwargs: Any
    ) -> LmedrEncoderOutput:
        """Encode the contexts and query the memories.

        With `entailment` (stage 1), the input is a premise and M is trained. In stage 2, M is frozen and z is computed
        from the persona alone.
        """
        context_ids = prepare_context_ids(input_ids, attention_mask, self.config)  # (batch_size, length)
        encode_personas = self.entailment_memory is not None and not entailment
        packed = PackedEncoderBatch(context_ids, self.config, self.device, encode_personas)
        embeddings = self.embed_context_tokens(packed.token_ids, packed.is_last_query)  # (tokens, hidden_size)
        states = run_encoder_layers(self, embeddings, packed)  # (tokens, hidden_size)

        state_sums = states.new_zeros(len(packed.memory_token_counts), self.config.d_model)
        state_sums = state_sums.index_add(0, packed.memory_rows, states[packed.memory_indices])
        memory_inputs = state_sums / packed.memory_token_counts  # (batch_size + personas, hidden_size)
        context_states = gather_rows(states, packed.context_indices)  # (batch_size, length, hidden_size)
        context_states = context_states * packed.context_mask[..., None]

        output = LmedrEncoderOutput(last_hidden_state=context_states, input_ids=context_ids)
        persona_inputs = memory_inputs[packed.persona_rows]
        return self.query_memories(output, persona_inputs, memory_inputs[: len(context_ids)], entailment)

    def embed_context_tokens(self, token_ids: Tensor, is_last_query: Tensor) -> Tensor:
        embeddings = self.embed_tokens(token_ids)  # (tokens, hidden_size)
        if self.last_query_embedding is not None:  # Not in the paper.
            embeddings = embeddings + is_last_query[:, None] * self.last_query_embedding.weight
        return embeddings

    def query_memories(
        self, output: LmedrEncoderOutput, persona_inputs: Tensor, context_inputs: Tensor, entailment: bool = False
    ) -> LmedrEncoderOutput:
        """Add the latents and the slot weights to `output`. Both inputs are `(batch_size, hidden_size)`."""
        if self.entailment_memory is not None:  # Eqs. 4 and 5.
            latent, weights = self.entailment_memory(persona_inputs, frozen=not entailment)
            output["entailment_latent"] = latent
            output["entailment_weights"] = weights
        if self.discourse_memory is not None and not entailment:  # Eqs. 9 and 10.
            latent, weights = self.discourse_memory(context_inputs)
            output["discourse_latent"] = latent
            output["discourse_weights"] = weights
        return output


# Decoder


class LmedrCrossAttention(BartAttention):
    """Cross-attention in which a turn's beams or samples, which are consecutive rows, share one copy of its context."""

    def forward(self, hidden_states: Tensor, key_value_states: Tensor, **kwargs: Any) -> tuple[Tensor, Tensor | None]:
        batch_size = len(key_value_states)
        length = hidden_states.shape[1]
        # (batch_size * copies, length, hidden_size) -> (batch_size, copies * length, hidden_size)
        grouped_states = hidden_states.reshape(batch_size, -1, self.embed_dim)
        output, weights = super().forward(grouped_states, key_value_states, **kwargs)
        if weights is not None:
            # (batch_size, heads, copies * length, keys) -> (batch_size * copies, heads, length, keys)
            weights = weights.unflatten(2, (-1, length)).transpose(1, 2).flatten(0, 1)
        return output.view_as(hidden_states), weights


class LmedrModel(LmedrPreTrainedModel):
    """The encoder, the decoder and their shared embedding, under BART's tensor names."""

    _tied_weights_keys = {
        "decoder.embed_tokens.weight": "shared.weight",
        "encoder.embed_tokens.weight": "shared.weight",
    }

    def __init__(self, config: LmedrConfig) -> None:
        super().__init__(config)
        self.shared = nn.Embedding(config.vocab_size, config.d_model, config.pad_token_id)
        self.encoder = LmedrEncoder(config)
        self.decoder = BartDecoder(config)
        for layer_index, layer in enumerate(self.decoder.layers):
            layer.encoder_attn = LmedrCrossAttention(
                config.d_model,
                config.decoder_attention_heads,
                dropout=config.attention_dropout,
                is_decoder=True,
                config=config,
                layer_idx=layer_index,
            )
        self.post_init()

    def get_input_embeddings(self) -> nn.Embedding:
        return self.shared

    def set_input_embeddings(self, embedding: nn.Embedding) -> None:
        self.shared = embedding
        for stack in (self.encoder, self.decoder):
            stack.embed_tokens.weight = embedding.weight
            stack.embed_tokens.num_embeddings = embedding.num_embeddings

    def read_replies(self, packed: PackedDecoderBatch, encoder_states: Tensor, latent: Tensor | None) -> Tensor:
        """Run the decoder with teacher forcing, and return the `(tokens, hidden_size)` states of its output tokens."""
        embeddings = self.decoder.embed_tokens(packed.token_ids)  # (tokens, hidden_size)
        if latent is not None:
            embeddings = embeddings + gather_rows(latent, packed.token_turns) * self._get_latent_mask(packed.positions)
        return run_decoder_layers(self.decoder, embeddings, encoder_states, packed)

    def continue_replies(
        self, input_ids: Tensor, encoded: LmedrEncoderOutput, latent: Tensor | None, cache: Cache | None, **kwargs: Any
    ) -> BaseModelOutputWithPastAndCrossAttentions:
        """Run BART's unpacked decoder on the `(rows, length)` `input_ids` that follow the tokens in `cache`."""
        embeddings = self.decoder.embed_tokens(input_ids)  # (rows, length, hidden_size)
        cache_length = 0 if cache is None else cache.get_seq_length()
        is_single_step = input_ids.shape[1] == 1 and cache is not None and not cache.is_compileable
        if is_single_step and kwargs.get("attention_mask") is None:
            # The token attends to the whole cache. Without a mask, BART builds one and synchronizes to inspect it.
            kwargs["attention_mask"] = embeddings.new_zeros(len(input_ids), 1, 1, cache_length + 1)
        if latent is not None:
            positions = cache_length + torch.arange(input_ids.shape[1], device=input_ids.device)
            embeddings = embeddings + latent[:, None] * self._get_latent_mask(positions)
        copy_count = count_context_copies(encoded.input_ids)
        is_padding = encoded.input_ids[::copy_count, None, None] < 0  # (batch_size, 1, 1, context_length)
        attention_bias = torch.zeros(is_padding.shape, dtype=embeddings.dtype).masked_fill(is_padding, -torch.inf)
        return self.decoder(
            inputs_embeds=embeddings,
            encoder_hidden_states=encoded.last_hidden_state[::copy_count],
            encoder_attention_mask=copy_to_device(attention_bias, embeddings.device),
            cache=cache,
            **kwargs,
        )

    def _get_latent_mask(self, positions: Tensor) -> Tensor:
        """Return a `(positions, 1)` mask of the decoder positions to which the latent is added (Eqs. 6 and 14)."""
        return ((positions == 0) | self.config.latent_everywhere)[:, None]


# Heads


class LmedrHead(nn.Module):
    """A linear or MLP head. It runs outside autocast, because bf16 scores of different replies would often tie."""

    def __init__(self, config: LmedrConfig, output_size: int) -> None:
        super().__init__()
        hidden_size = config.d_model
        self.layer = (
            nn.Linear(hidden_size, output_size)
            if config.head_type == "linear"
            else BartClassificationHead(hidden_size, hidden_size, output_size, config.classifier_dropout)
        )

    def forward(self, states: Tensor) -> Tensor:
        dtype = next(self.parameters(), states).dtype  # A quantized layer has no parameters.
        with torch.autocast(states.device.type, enabled=False):
            return self.layer(states.to(dtype)).float()


class EmbeddingBowHead(nn.Module):
    """A bag-of-words head whose output matrix is the shared embedding."""

    def __init__(self, config: LmedrConfig) -> None:
        super().__init__()
        self.projection = nn.Linear(config.d_model, config.d_model, bias=False)
        self.bias = nn.Parameter(torch.zeros(config.vocab_size))

    def forward(self, latent: Tensor, embedding: Tensor) -> Tensor:
        """Map a `(batch_size, hidden_size)` latent to `(batch_size, vocab_size)` logits."""
        return F.linear(self.projection(latent), embedding, self.bias)


# Losses


def compute_choice_loss(scores: Tensor, pool_distractors: bool) -> Tensor:
    """Compute Eq. 18.

    Args:
        scores: `(batch_size, replies)`, with the reference at index 0.
        pool_distractors: Contrasts each reference with the distractors of the whole batch, weighted by 1 / batch_size.
            Most distractors soon become easy, and pooling gives every turn a gradient from the few hard ones.
    """
    if not pool_distractors:
        return -scores.log_softmax(-1)[:, 0].mean()
    distractor_score = scores[:, 1:].flatten().logsumexp(0) - math.log(len(scores))
    return F.softplus(distractor_score - scores[:, 0]).mean()


# Model


class LmedrForConditionalGeneration(HubModel, LmedrPreTrainedModel, GenerationMixin):
    """LMEDR with its heads. A subclass may override the hooks `latent` and `losses`."""

    _tied_weights_keys = {"lm_head.weight": "model.shared.weight"}
    # Regular expressions for adapters: the modules that get LoRA, and the weights that stay those of the base model.
    lora_targets = r"model\.(encoder|decoder)\.layers\.\d+\.(.*_proj|fc1|fc2)"
    frozen_weights = rf"({lora_targets}|model\.shared|.*\.embed_positions|bow_head)\.weight"

    def __init__(self, config: LmedrConfig) -> None:
        super().__init__(config)
        self.model = LmedrModel(config)
        self.lm_head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        self.final_logits_bias = nn.Buffer(torch.zeros(1, config.vocab_size))
        self.bow_head: EmbeddingBowHead | nn.Linear | None = None
        if config.use_entailment_memory or config.use_discourse_memory:
            is_tied = config.bow_through_embedding
            self.bow_head = EmbeddingBowHead(config) if is_tied else nn.Linear(config.d_model, config.vocab_size)
        self.choice_head = LmedrHead(config, 1) if config.use_choice_head else None
        self.check_head = LmedrHead(config, 1) if config.use_check_head else None  # The contradiction head.
        self.post_init()

    @deprecate_kwarg("past_key_values", "5.40.0", new_name="cache")  # As on BART's own forward.
    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        distractor_ids: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        decoder_attention_mask: Tensor | None = None,
        encoder_outputs: LmedrEncoderOutput | None = None,
        entailment: bool = False,
        nli_targets: Tensor | None = None,
        return_logits: bool = True,
        return_candidate_nll: bool = False,
        cache: Cache | None = None,
        use_cache: bool | None = None,
        **kwargs: Any,
    ) -> LmedrOutput:
        """Score `labels` with teacher forcing, or compute the logits of `decoder_input_ids` for `generate()`.

        Args:
            input_ids: From `LmedrTokenizer.apply_chat_template`, padded on either side.
            labels: `(batch_size, length)`, each reference reply and its `</s>`, right-padded with -100.
            distractor_ids: `(batch_size, distractors, length)`, in the same format. A row of -100 is padding.
            entailment: Selects stage 1, in which the input is a premise, the label is its hypothesis, and M is trained.
            nli_targets: `(batch_size,)`, the NLI labels in stage 1: +1 for entailment (the default), 0 for neutral and
                -1 for contradiction. The contradiction head is trained on all pairs, and Eq. 7 on the entailed ones.
            return_logits: If false, skips the logits of `labels`, which the losses do not need.
            return_candidate_nll: Also computes the likelihood of the distractors, which no loss includes.
        """
        validate_decoder_inputs(labels, decoder_input_ids)
        if entailment and not self.config.use_entailment_memory:
            raise ValueError("entailment=True (stage 1) requires a model with use_entailment_memory=True")
        encoded = encoder_outputs or self.model.encoder(input_ids, attention_mask, entailment=entailment)
        if labels is not None:
            score_head = self.check_head if entailment else self.choice_head
            replies = stack_replies(labels, None if score_head is None else distractor_ids)
            if (replies[:, 0, 0] == self.config.bos_token_id).any():
                raise ValueError(START_TOKEN_IN_LABELS_MESSAGE)
            fields = self._score_replies(encoded, replies, entailment, nli_targets, return_logits, return_candidate_nll)
            if return_logits:
                fields["logits"] = fields["logits"][:, : labels.shape[1]]
        else:
            assert decoder_input_ids is not None
            fields = self._decode_tokens(
                encoded, decoder_input_ids, cache, attention_mask=decoder_attention_mask, use_cache=use_cache, **kwargs
            )
        return LmedrOutput(
            **fields, entailment_weights=encoded.entailment_weights, discourse_weights=encoded.discourse_weights
        )

    def latent(self, encoded: LmedrEncoderOutput) -> Tensor | None:
        """Return z + z^d, `(batch_size, hidden_size)`, to add to the decoder's input, or `None` without memories."""
        latents = [latent for latent in (encoded.entailment_latent, encoded.discourse_latent) if latent is not None]
        return torch.stack(latents).sum(0) if latents else None

    def losses(self, batch: ScoredBatch) -> dict[str, Tensor]:
        """Return the unweighted losses by name: Eq. 7 in stage 1, and the terms of Eq. 19 in stage 2."""
        config = self.config
        losses = {"erm" if batch.entailment else "lm": batch.token_nll.sum() / max(1, len(batch.token_nll))}
        slot_weights = [value for name, value in batch.encoded.items() if name.endswith("_weights")]
        if config.information_weight and slot_weights:
            deficits = [config.information_target - compute_mutual_information(weights) for weights in slot_weights]
            losses["information"] = torch.stack(deficits).relu().sum()
        if batch.contradiction_scores is not None and batch.verdicts is not None:
            is_contradiction = (batch.verdicts == -1).float()
            losses["check"] = F.binary_cross_entropy_with_logits(batch.contradiction_scores[:, 0], is_contradiction)
        if batch.entailment:
            return losses
        if self.bow_head is not None:  # Eq. 15.
            embedding = [self.model.shared.weight] if config.bow_through_embedding else []
            bow_logits = self.bow_head(batch.latent, *embedding)  # (batch_size, vocab_size)
            losses["bow"] = -bow_logits.float().log_softmax(-1)[batch.target_turns, batch.targets].mean()
        if batch.choice_scores is not None and batch.choice_scores.shape[1] > 1:  # Eq. 18.
            losses["choice"] = compute_choice_loss(batch.choice_scores, config.pool_wrong_replies)
        if config.use_orthogonality and config.use_entailment_memory and config.use_discourse_memory:  # Eq. 12.
            losses["orthogonality"] = self.memory_cosines().square().sum()
        return losses

    def memory_cosines(self) -> Tensor:
        """Compute Eq. 11, `(entailment_slots, discourse_slots)`. M is frozen in stage 2, so only N gets a gradient."""
        encoder = self.model.encoder
        if encoder.entailment_memory is None or encoder.discourse_memory is None:
            raise ValueError("memory_cosines requires use_entailment_memory=True and use_discourse_memory=True")
        entailment_slots = encoder.entailment_memory.slots.detach().float()
        discourse_slots = encoder.discourse_memory.slots.float()
        return F.cosine_similarity(entailment_slots[:, None], discourse_slots[None], dim=-1)

    def _score_replies(
        self,
        encoded: LmedrEncoderOutput,
        replies: Tensor,
        entailment: bool,
        nli_targets: Tensor | None,
        return_logits: bool,
        return_candidate_nll: bool,
    ) -> dict[str, Any]:
        """Compute the `LmedrOutput` fields for `(batch_size, replies, length)` ids, with the reference at index 0."""
        needs_nll = torch.full(replies.shape[:2], return_candidate_nll)  # (batch_size, replies)
        needs_nll[:, 0] = True if nli_targets is None else nli_targets.cpu() == 1
        packed = PackedDecoderBatch(replies, encoded.input_ids, needs_nll, self.config, self.device)
        latent = self.latent(encoded)
        states = self.model.read_replies(packed, encoded.last_hidden_state, latent)  # (tokens, hidden_size)

        target_states = gather_rows(states, packed.target_indices)  # (targets, hidden_size)
        token_nll = compute_token_nll(target_states, self.model.shared.weight, self.final_logits_bias, packed.targets)
        reply_nll = token_nll.new_zeros(needs_nll.shape)
        reply_nll = reply_nll.index_put((packed.target_turns, packed.target_replies), token_nll, accumulate=True)
        score_head = self.check_head if entailment else self.choice_head
        scores = None
        if score_head is not None:  # Eq. 17.
            scores = score_head(gather_rows(states, packed.eos_indices))[..., 0]  # (batch_size, replies)
            scores = scores.masked_fill(packed.is_padding_reply, -torch.inf)

        is_reference = packed.target_replies == 0 if return_candidate_nll else slice(None)
        batch = ScoredBatch(
            entailment=entailment,
            encoded=encoded,
            latent=latent,
            targets=packed.targets[is_reference],
            target_turns=packed.target_turns[is_reference],
            target_states=target_states[is_reference],
            token_nll=token_nll[is_reference],
            choice_scores=None if entailment else scores,
            contradiction_scores=scores if entailment else None,
            verdicts=nli_targets,
        )
        fields = self._build_loss_fields(self.losses(batch))
        fields["reply_nll"] = reply_nll[:, 0]
        fields["candidate_nll"] = reply_nll if return_candidate_nll else None
        fields["choice_scores"] = batch.choice_scores
        fields["contradiction_scores"] = batch.contradiction_scores
        if return_logits:
            logits = self._compute_logits(batch.target_states)  # (reference targets, vocab_size)
            padded = logits.new_zeros(len(replies), replies.shape[2], self.config.vocab_size)
            fields["logits"] = padded.index_put((batch.target_turns, packed.target_positions[is_reference]), logits)
        return fields

    def _build_loss_fields(self, losses: dict[str, Tensor]) -> dict[str, Any]:
        """Return the weighted sum of `losses` (Eq. 19), and each term for which `LmedrOutput` has a field."""
        total_loss = sum(getattr(self.config, f"{name}_weight", 1) * loss for name, loss in losses.items())
        field_names = LmedrOutput.__dataclass_fields__
        terms = {f"{name}_loss": loss for name, loss in losses.items() if f"{name}_loss" in field_names}
        return {"loss": total_loss, "losses": losses, **terms}

    def _decode_tokens(
        self, encoded: LmedrEncoderOutput, input_ids: Tensor, cache: Cache | None, **kwargs: Any
    ) -> dict[str, Any]:
        """Compute the `LmedrOutput` fields for one generation step."""
        decoded = self.model.continue_replies(input_ids, encoded, self.latent(encoded), cache, **kwargs)
        return {
            "logits": self._compute_logits(decoded.last_hidden_state),
            "cache": decoded.cache,
            "decoder_hidden_states": decoded.hidden_states,
            "decoder_attentions": decoded.attentions,
            "cross_attentions": decoded.cross_attentions,
        }

    def _compute_logits(self, states: Tensor) -> Tensor:
        return self.lm_head(states) + self.final_logits_bias

    @property
    def can_sample_candidates(self) -> bool:
        """False for a subclass, which may override decoding, and on a GPU, which would synchronize at every token."""
        field_names = self.generation_config.to_diff_dict().keys()
        is_supported = "max_length" in field_names and field_names <= SUPPORTED_GENERATION_FIELDS
        return is_supported and not self.is_subclass() and self.device.type == "cpu" and not self.training

    def create_incremental_encoder(self, cache: PrefixCache) -> IncrementalEncoder | None:
        """Return an encoder that uses `cache`, if this model has the one-pass encoder and runs on a CPU in fp32."""
        is_cpu_fp32 = self.device.type == "cpu" and self.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (self.config.one_pass_encoder and is_cpu_fp32) or self.training or self.is_subclass():
            return None
        return IncrementalEncoder(self.model.encoder, self.model.decoder, cache)

    def encode_incrementally(
        self, encoder: IncrementalEncoder, rows: Sequence[Sequence[int]]
    ) -> tuple[LmedrEncoderOutput, list[list[Tensor]]]:
        """Encode unpadded contexts. Also return the keys and values of cross-attention, for each turn and layer."""
        contexts = encoder.encode_contexts(rows)
        context_ids = pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_value=-1)
        context_states = [torch.cat([utterance.states for utterance in context]) for context in contexts]
        states = pad_sequence(context_states, batch_first=True)  # (batch_size, length, hidden_size)
        masks = [build_memory_mask(ids, self.config) for ids in (mask_history(context_ids, self.config), context_ids)]
        persona_inputs, context_inputs = ((mask[:, None].float() @ states)[:, 0] / mask.sum(1, True) for mask in masks)
        output = LmedrEncoderOutput(last_hidden_state=states, input_ids=context_ids)
        cross_keys_values = [
            list(torch.cat([utterance.decoder_keys_values for utterance in context], 1)) for context in contexts
        ]
        return self.model.encoder.query_memories(output, persona_inputs, context_inputs), cross_keys_values

    def sample_candidates(
        self,
        encoded: LmedrEncoderOutput,
        count: int,
        temperature: float,
        top_k: int,
        after_step: SequencesCallback,
        cross_keys_values: Sequence[Sequence[Tensor]] | None = None,
    ) -> tuple[list[list[int]], Tensor | None]:
        """Sample `count` candidate replies for each turn, from the same distribution as `generate()`.

        Returns:
            The token ids of the candidates, grouped by turn, and their `(batch_size, count)` choice scores.
        """
        layers = self.model.decoder.layers
        cross_keys_values = cross_keys_values or [
            [project_cross_keys_values(layer, states[input_ids >= 0]) for layer in layers]
            for states, input_ids in zip(encoded.last_hidden_state, encoded.input_ids, strict=True)
        ]
        latent = self.latent(encoded)
        decoder = IncrementalDecoder(self.model.decoder, cross_keys_values, latent, self.config.latent_everywhere)
        lm_head = bind_linear_layers(self.lm_head)

        def compute_logits(states: Tensor) -> Tensor:
            return lm_head(states).add_(self.final_logits_bias)

        candidates = sample_sequences(
            decoder, compute_logits, self.generation_config, count, temperature, top_k, after_step
        )
        final_states = torch.stack([candidate.final_state for candidate in candidates])
        scores = None if self.choice_head is None else self.choice_head(final_states).view(-1, count)
        return [list(candidate.token_ids) for candidate in candidates], scores

    def resize_token_embeddings(self, *args: Any, **kwargs: Any) -> nn.Embedding:
        """Resize the embedding, and truncate or zero-pad the vocabulary biases and an untied BOW matrix to match."""
        embedding = super().resize_token_embeddings(*args, **kwargs)
        size_change = embedding.num_embeddings - self.final_logits_bias.shape[1]
        self.final_logits_bias = nn.Buffer(F.pad(self.final_logits_bias, (0, size_change)))
        if self.bow_head is not None:
            self.bow_head.bias = nn.Parameter(F.pad(self.bow_head.bias.data, (0, size_change)))
        if isinstance(self.bow_head, nn.Linear):
            self.bow_head.weight = nn.Parameter(F.pad(self.bow_head.weight.data, (0, 0, 0, size_change)))
            self.bow_head.out_features = embedding.num_embeddings
        return embedding

    def _reorder_cache(self, cache: EncoderDecoderCache, beam_idx: Tensor) -> EncoderDecoderCache:
        """Reorder only the self-attention cache, since the beams of a turn share its cross-attention cache."""
        cache.self_attention_cache.reorder_cache(beam_idx)
        return cache

    @classmethod
    def from_bart(cls, name_or_path: str, tokenizer: LmedrTokenizer, **settings: Any) -> Self:
        """Initialize a model from a BART checkpoint and its tokenizer. `settings` override fields of the config."""
        bart = BartForConditionalGeneration.from_pretrained(name_or_path, dtype=torch.float32, use_kernels=False)
        if not torch.equal(bart.model.shared.weight, bart.model.encoder.embed_tokens.weight):
            raise ValueError(f"{name_or_path} has untied embeddings, but LMEDR requires one shared embedding")
        bart.resize_token_embeddings(max(len(tokenizer), bart.config.vocab_size), mean_resizing=False)
        model = cls(cls.convert_bart_config(bart.config.to_dict(), tokenizer, **settings))
        model.load_state_dict(bart.state_dict(), strict=False)
        embeddings = model.model.shared.weight.data
        embeddings.copy_(bart.model.shared.weight)
        if model.config.reply_starts_with_bos:  # Copy the tokens that BART was pretrained with at these positions.
            embeddings[tokenizer.response_token_id] = embeddings[tokenizer.eos_token_id]
            embeddings[tokenizer.latent_token_id] = embeddings[tokenizer.bos_token_id]
        model.generation_config = model.build_generation_config()
        return model.eval()

    @classmethod
    def convert_bart_config(
        cls, bart_config: dict[str, Any], tokenizer: LmedrTokenizer, **settings: Any
    ) -> LmedrConfig:
        """Build a config with the architecture in `bart_config`, omitting its task, label and generation fields."""
        field_names = cls.config_class.__dataclass_fields__.keys()
        if unknown_names := settings.keys() - field_names:
            raise TypeError(f"{cls.config_class.__name__} has no field {', '.join(sorted(unknown_names))}")
        fields = {name: bart_config[name] for name in field_names - TASK_FIELDS if name in bart_config}
        fields["decoder_start_token_id"] = tokenizer.response_token_id
        fields["query_token_id"] = tokenizer.query_token_id
        fields["tie_word_embeddings"] = True
        return cls.config_class(**fields | settings)

    def build_generation_config(self, num_beams: int = 2, max_reply_tokens: int = 50) -> GenerationConfig:
        """Build a generation config for the paper's beam search."""
        config = self.config
        return GenerationConfig(
            decoder_start_token_id=config.decoder_start_token_id,
            forced_bos_token_id=config.bos_token_id if config.reply_starts_with_bos else None,
            bos_token_id=config.bos_token_id,
            eos_token_id=config.eos_token_id,
            pad_token_id=config.pad_token_id,
            max_length=min(max_reply_tokens + len(config.reply_prefix), config.max_position_embeddings),
            num_beams=num_beams,
            no_repeat_ngram_size=3,
        )


LmedrForConditionalGeneration.register_for_auto_class("AutoModelForSeq2SeqLM")
