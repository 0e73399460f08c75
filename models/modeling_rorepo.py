"""RoRePo (Gan et al., 2021): a hierarchical GRU model with role embeddings, relative positions and a latent variable.

The paper's equations were not available, so this is an interpretation of its text. `docs/rorepo.md` lists each choice.
"""

from dataclasses import dataclass
from typing import Any, Self, cast

import torch
from torch import Tensor, nn
from torch.distributions import kl_divergence
from torch.nn import functional as F
from transformers import Cache, GenerationConfig, GenerationMixin, PreTrainedModel
from transformers import initialization as init
from transformers.modeling_outputs import Seq2SeqLMOutput
from transformers.utils import ModelOutput, can_return_tuple
from transformers.utils.deprecation import deprecate_kwarg

from .configuration_rorepo import RorepoConfig
from .layers_rorepo import (
    GaussianHead,
    Gru,
    SelfAttention,
    VocabularyHead,
    apply_masked_softmax,
    build_normal,
    gather_or_zero,
    pool_mean,
)
from .modeling_utils import START_TOKEN_IN_LABELS_MESSAGE, HubModel, validate_decoder_inputs
from .packing import apply_dropout, assign_token_indices, left_align_rows, pad_to_multiple
from .tokenization_rorepo import RorepoTokenizer
from .tokenization_utils import IGNORE_INDEX


@dataclass
class RorepoEncoderOutput(ModelOutput):
    """The encoded context, which is the decoder's only source of information about the dialogue.

    Args:
        last_hidden_state: O_c, `(turns, utterances, hidden_size)`, with zeros for padding.
        utterance_mask: `(turns, utterances)`, false for padding.
        speaker_ids: `(turns,)`, the responder's speaker token.
        role: RE, `(turns, hidden_size)`, the responder's role embedding.
        prior_mean, prior_variance, latent: `(turns, latent_size)`, the prior and a sample from it.
        attentions: With `output_attentions`, each layer's `(turns, heads, utterances, utterances)` weights.
    """

    last_hidden_state: Tensor
    # These two are always set, but `ModelOutput` allows no second field without a default.
    utterance_mask: Tensor = None  # type: ignore[assignment]
    speaker_ids: Tensor = None  # type: ignore[assignment]
    role: Tensor | None = None
    prior_mean: Tensor | None = None
    prior_variance: Tensor | None = None
    latent: Tensor | None = None
    hidden_states: None = None
    attentions: tuple[Tensor, ...] | None = None


@dataclass
class RorepoOutput(Seq2SeqLMOutput):
    """`Seq2SeqLMOutput`, whose `logits` are log-probabilities.

    Args:
        lm_loss: The negative log-likelihood of a token, given a latent from the posterior.
        kl_loss: The KL term of a reply, in nats, before annealing.
        reply_nll: `(turns,)`, each reply's negative ELBO, which is its negative log-likelihood if there is no latent.
        losses: The same terms by their short names, `lm` and `kl`. Training logs these.
    """

    lm_loss: Tensor | None = None
    kl_loss: Tensor | None = None
    reply_nll: Tensor | None = None
    losses: dict[str, Tensor] | None = None


def sample_gaussian(mean: Tensor, variance: Tensor, seed_ids: Tensor | None) -> Tensor:
    """Sample from each row's Gaussian. If `seed_ids` (padded with -1) is given, each row's ids seed its sample.

    Evaluation is then reproducible, and independent of the batch's composition.
    """
    if seed_ids is None:
        return mean + variance.sqrt() * torch.randn_like(mean)
    seeds = [hash(tuple(token for token in row if token >= 0)) % 2**32 for row in seed_ids.tolist()]
    noise = [torch.randn(mean.shape[1], generator=torch.Generator().manual_seed(seed)) for seed in seeds]
    return mean + variance.sqrt() * torch.stack(noise).to(mean)


class RorepoPreTrainedModel(PreTrainedModel):
    config: RorepoConfig
    config_class = RorepoConfig
    base_model_prefix = "rorepo"

    def _init_weights(self, module: nn.Module) -> None:
        if isinstance(module, nn.LayerNorm):
            init.ones_(module.weight)
            init.zeros_(module.bias)
        elif isinstance(module, nn.Linear | nn.Embedding | nn.GRUCell):
            for parameter in module.parameters():
                if parameter.dim() > 1:
                    init.xavier_normal_(parameter)
                else:
                    init.zeros_(parameter)


class RorepoEncoder(RorepoPreTrainedModel):
    """The encoder of token ids into utterance states, and of those into the context, the role and the prior."""

    def __init__(self, config: RorepoConfig) -> None:
        super().__init__(config)
        hidden_size = config.hidden_size
        self.words = nn.Embedding(config.vocab_size, config.embedding_size)
        self.utterance_gru = Gru(config.embedding_size, hidden_size)
        self.context_attention = SelfAttention(config)
        self.role_grus = (
            nn.ModuleList(Gru(hidden_size, hidden_size) for _ in range(2)) if config.use_role_embedding else None
        )
        self.prior = GaussianHead(config, hidden_size) if config.use_latent else None
        self.post_init()

    def embed_packed(self, token_ids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the packed embeddings of the `token_ids` other than -1, and each token's index among them."""
        token_mask = token_ids >= 0
        return apply_dropout(
            self.words(token_ids[token_mask]), self.config.dropout, self.training
        ), assign_token_indices(token_mask)

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor | None = None, output_attentions: bool = False, **kwargs: Any
    ) -> RorepoEncoderOutput:
        config = self.config
        is_padding = input_ids == config.pad_token_id if attention_mask is None else attention_mask == 0
        token_ids = input_ids.masked_fill(is_padding, -1)  # (turns, length)
        utterances, utterance_indices, speaker_ids = self._split_utterances(token_ids)
        utterance_mask = utterance_indices >= 0  # (turns, utterances)

        # C_i: (unique utterances, hidden_size)
        utterance_states = self.utterance_gru.compute_last_states(*self.embed_packed(utterances))
        utterance_states = apply_dropout(utterance_states, config.dropout, self.training)
        context = self.context_attention(utterance_states, utterance_indices)  # O_c: (turns, utterances, hidden_size)
        output = RorepoEncoderOutput(last_hidden_state=context, utterance_mask=utterance_mask, speaker_ids=speaker_ids)
        if output_attentions:
            padded_states = gather_or_zero(utterance_states, utterance_indices)
            _, layer_weights = self.context_attention.encode_padded(padded_states, utterance_mask)
            output["attentions"] = tuple(layer_weights)
        if self.role_grus is not None:
            is_responder = utterance_mask & (utterances[utterance_indices, 0] == speaker_ids[:, None])
            responder_indices = utterance_indices.masked_fill(~is_responder, -1)
            output["role"] = self._compute_role_embedding(utterance_states, responder_indices, speaker_ids)
        return self._add_latent(output, token_ids)

    def encode_empty_context(self, encoder_outputs: RorepoEncoderOutput) -> RorepoEncoderOutput:
        """Return the output of `forward` for a batch of the same size with no utterances. Only the prior runs."""
        output = RorepoEncoderOutput(
            last_hidden_state=torch.zeros_like(encoder_outputs.last_hidden_state[:, :1]),
            utterance_mask=torch.zeros_like(encoder_outputs.utterance_mask[:, :1]),
            speaker_ids=torch.full_like(encoder_outputs.speaker_ids, self.config.speaker_token_ids[0]),
            role=None if encoder_outputs.role is None else torch.zeros_like(encoder_outputs.role),
        )
        return self._add_latent(output, output.speaker_ids[:, None])

    def _add_latent(self, output: RorepoEncoderOutput, token_ids: Tensor) -> RorepoEncoderOutput:
        """Add the prior and a sample from it to `output`. In evaluation mode, `token_ids` seeds the sample."""
        if self.prior is not None:
            mean, variance = self.prior(pool_mean(output.last_hidden_state, output.utterance_mask))
            output["prior_mean"] = mean
            output["prior_variance"] = variance
            output["latent"] = sample_gaussian(
                mean, variance * self.config.latent_temperature**2, None if self.training else token_ids
            )
        return output

    def _compute_role_embedding(
        self, utterance_states: Tensor, responder_indices: Tensor, speaker_ids: Tensor
    ) -> Tensor:
        """Return the `(turns, hidden_size)` last state of the responder's GRU over the responder's utterances."""
        roles = []
        for gru, speaker_id in zip(self.role_grus or (), self.config.speaker_token_ids, strict=True):
            # For the other speaker's turns this GRU is given no utterances, and so adds zero to their role.
            is_other_speaker = (speaker_ids != speaker_id)[:, None]
            speaker_indices = left_align_rows(responder_indices.masked_fill(is_other_speaker, -1))
            roles.append(cast(Gru, gru).compute_last_states(utterance_states, speaker_indices))
        return roles[0] + roles[1]

    def _split_utterances(self, token_ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Split inputs into utterances.

        Returns:
            The `(unique utterances, length)` token ids, padded with -1; the `(turns, utterances)` indices of each
            turn's utterances among them; and the `(turns,)` speaker token of each responder.
        """
        token_ids = left_align_rows(token_ids)
        token_mask = token_ids >= 0
        turn_indices = torch.arange(len(token_ids), device=token_ids.device)
        last_positions = token_mask.sum(1) - 1
        is_speaker_token = torch.isin(token_ids, token_ids.new_tensor(self.config.speaker_token_ids))
        if not (is_speaker_token[:, 0] & is_speaker_token[turn_indices, last_positions]).all():
            raise ValueError("input_ids must start and end with a speaker token; build them with `apply_chat_template`")

        tokens = token_ids[token_mask]  # (tokens,)
        is_first_token = is_speaker_token[token_mask]
        row_indices = is_first_token.cumsum(0) - 1
        positions = torch.arange(len(tokens), device=token_ids.device) - is_first_token.nonzero()[row_indices, 0]
        shape = (int(row_indices[-1]) + 1, int(positions.max()) + 1)
        rows = tokens.new_full(shape, -1).index_put((row_indices, positions), tokens)
        utterances, inverse_indices = rows.unique(dim=0, return_inverse=True)

        utterance_indices = torch.full_like(token_ids, -1).masked_scatter(is_speaker_token, inverse_indices)
        utterance_indices[turn_indices, last_positions] = -1  # The last token starts the reply, not an utterance.
        return utterances, left_align_rows(utterance_indices), token_ids[turn_indices, last_positions]


class RorepoDecoder(nn.Module):
    """A GRU whose inputs are the previous token, the role, the latent, and CE, its attention over the context."""

    def __init__(self, config: RorepoConfig) -> None:
        super().__init__()
        hidden_size = config.hidden_size
        constant_size = config.use_role_embedding * hidden_size + config.use_latent * config.latent_size
        self.gru = Gru(config.embedding_size, hidden_size)
        self.keys = nn.Linear(hidden_size, hidden_size, bias=False)
        # The GRU's input weights for CE, and for the inputs that are the same at every step.
        self.from_context = nn.Linear(hidden_size, 3 * hidden_size, bias=False)
        self.from_constants = nn.Linear(constant_size, 3 * hidden_size, bias=False) if constant_size else None
        self.output_norm = nn.LayerNorm(hidden_size) if config.normalize_output else nn.Identity()

    def forward(
        self,
        embeddings: Tensor,
        token_indices: Tensor,
        encoder_outputs: RorepoEncoderOutput,
        latent: Tensor | None,
        state: Tensor | None = None,
    ) -> tuple[Tensor, Tensor]:
        """Return states as `Gru.run_packed` does. The default initial `state` comes from the last utterance."""
        context = encoder_outputs.last_hidden_state  # (turns, utterances, hidden_size)
        utterance_mask = encoder_outputs.utterance_mask
        if state is None:
            turn_indices = torch.arange(len(utterance_mask), device=utterance_mask.device)
            state = context[turn_indices, utterance_mask.sum(1) - 1].tanh()
        constant = context.new_zeros(len(context), 1)
        if self.from_constants is not None:
            parts = [part.to(context.dtype) for part in (encoder_outputs.role, latent) if part is not None]
            constant = self.from_constants(torch.cat(parts, -1))  # (turns, 3 * hidden_size)
        keys = self.keys(context) * context.shape[-1] ** -0.5
        feedback_inputs = (keys, context.to(keys), utterance_mask, constant.to(keys))
        return self.gru.run_packed(embeddings, token_indices, state, self._compute_feedback, feedback_inputs)

    def _compute_feedback(
        self, state: Tensor, keys: Tensor, values: Tensor, utterance_mask: Tensor, constant: Tensor
    ) -> Tensor:
        scores = (keys * state.to(keys)[:, None]).sum(-1)  # (batch_size, utterances)
        attention_weights = apply_masked_softmax(scores, utterance_mask)
        attended = (attention_weights[..., None] * values).sum(1)  # CE: (batch_size, hidden_size)
        return constant + self.from_context(attended)


class RorepoPosterior(nn.Module):
    """The latent's distribution given the context and O_R, the reply's self-attention. Generation never calls it."""

    def __init__(self, config: RorepoConfig) -> None:
        super().__init__()
        self.projection = nn.Linear(config.embedding_size, config.hidden_size)
        self.reply_attention = SelfAttention(config, config.posterior_layers)
        self.gaussian = GaussianHead(config, 2 * config.hidden_size)

    def forward(
        self, embeddings: Tensor, token_indices: Tensor, encoder_outputs: RorepoEncoderOutput
    ) -> tuple[Tensor, Tensor]:
        projected = self.projection(pad_to_multiple(embeddings))
        reply = self.reply_attention(projected, token_indices, pool=True)  # (turns, hidden_size)
        context = pool_mean(encoder_outputs.last_hidden_state, encoder_outputs.utterance_mask)  # (turns, hidden_size)
        return self.gaussian(torch.cat([context, reply], -1))


class RorepoForConditionalGeneration(HubModel, RorepoPreTrainedModel, GenerationMixin):
    """RoRePo. Word embeddings are Xavier-initialized, and `lmedr train` reinitializes them from BERT."""

    def __init__(self, config: RorepoConfig) -> None:
        super().__init__(config)
        self.encoder = RorepoEncoder(config)
        self.posterior = RorepoPosterior(config) if config.use_latent else None
        self.decoder = RorepoDecoder(config)
        self.vocabulary = VocabularyHead(config)
        self.batches_seen = nn.Buffer(torch.zeros((), dtype=torch.long))  # A buffer, so that any trainer resumes it.
        # Greedy, up to 50 wordpieces.
        self.generation_config = GenerationConfig(
            decoder_start_token_id=config.decoder_start_token_id,
            eos_token_id=config.eos_token_id,
            pad_token_id=config.pad_token_id,
            max_length=51,
            num_beams=1,
        )
        self.post_init()

    @classmethod
    def for_tokenizer(cls, tokenizer: RorepoTokenizer, **settings: Any) -> Self:
        """Create a model for the vocabulary of `tokenizer`. `settings` are fields of the config."""
        if unknown_fields := settings.keys() - cls.config_class.__dataclass_fields__.keys():
            raise TypeError(f"{cls.config_class.__name__} has no field {', '.join(sorted(unknown_fields))}")
        config = cls.config_class(
            vocab_size=len(tokenizer),
            speaker_token_ids=tokenizer.speaker_ids,
            pad_token_id=tokenizer.pad_token_id,
            decoder_start_token_id=tokenizer.cls_token_id,
            eos_token_id=tokenizer.eos_token_id,
            **settings,
        )
        return cls(config).eval()

    @property
    def generation_field_names(self) -> list[str]:
        return ["latent_temperature", "guidance"] if self.config.use_latent else ["guidance"]

    @property
    def ppl_bound(self) -> str | None:
        return "ELBO" if self.config.use_latent else None

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.words

    @deprecate_kwarg("past_key_values", "5.40.0", new_name="cache")
    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: RorepoEncoderOutput | None = None,
        return_logits: bool = True,
        cache: Cache | None = None,
        output_attentions: bool = False,
        **kwargs: Any,
    ) -> RorepoOutput:
        """Score `labels` with a latent from the posterior, or continue `decoder_input_ids` with one from the prior.

        Args:
            input_ids: From `RorepoTokenizer.apply_chat_template`, padded on either side.
            labels: `(turns, length)`, each reply and its `[SEP]`, padded on the right with -100.
            decoder_input_ids: The reply's prefix. The responder's speaker token replaces its first id.
            return_logits: `False` skips computing the full distribution at each position of `labels`.
        """
        validate_decoder_inputs(labels, decoder_input_ids)
        encoder_outputs = encoder_outputs or self.encoder(input_ids, attention_mask, output_attentions)
        if labels is not None:
            output = self._score_labels(labels, encoder_outputs, return_logits)
        else:
            assert decoder_input_ids is not None
            output = self._decode_with_cache(decoder_input_ids, encoder_outputs, cache)
        return RorepoOutput(**output, encoder_attentions=encoder_outputs.attentions)

    def _score_labels(
        self, labels: Tensor, encoder_outputs: RorepoEncoderOutput, return_logits: bool
    ) -> dict[str, Any]:
        """Compute the fields of `RorepoOutput` for `labels`, with teacher forcing."""
        if (labels[:, 0] == self.config.decoder_start_token_id).any():
            raise ValueError(START_TOKEN_IN_LABELS_MESSAGE)
        token_mask = labels != IGNORE_INDEX  # (turns, length)
        inputs = torch.cat([encoder_outputs.speaker_ids[:, None], labels[:, :-1]], 1).masked_fill(~token_mask, -1)
        embeddings, token_indices = self.encoder.embed_packed(inputs)

        latent = None
        kl = embeddings.new_zeros(len(labels), dtype=torch.float32)  # (turns,)
        if self.posterior is not None:
            assert encoder_outputs.prior_mean is not None and encoder_outputs.prior_variance is not None
            mean, variance = self.posterior(embeddings, token_indices, encoder_outputs)
            latent = sample_gaussian(mean, variance, None if self.training else labels)
            prior = build_normal(encoder_outputs.prior_mean, encoder_outputs.prior_variance)
            kl = kl_divergence(build_normal(mean, variance), prior).sum(-1)

        states, state_indices = self.decoder(embeddings, token_indices, encoder_outputs, latent)
        states = self.decoder.output_norm(F.embedding(state_indices[token_mask], states))  # (tokens, hidden_size)
        states = apply_dropout(states, self.config.dropout, self.training)
        token_nll = self.vocabulary.compute_nll(states, labels[token_mask])  # (tokens,)

        losses = {"lm": token_nll.mean()}
        if self.posterior is not None:
            losses["kl"] = kl.mean()
        return {
            "loss": token_nll.mean() + self._advance_kl_weight() * kl.sum() / len(token_nll),
            "losses": losses,
            "lm_loss": losses["lm"],
            "kl_loss": losses.get("kl"),
            "reply_nll": kl.index_add(0, token_mask.nonzero()[:, 0], token_nll),
            "logits": gather_or_zero(self.vocabulary(states), token_indices) if return_logits else None,
        }

    def _advance_kl_weight(self) -> Tensor | float:
        """Return the KL weight: 1 in evaluation, and the annealed weight in training, where it counts the batch."""
        if not self.training:
            return 1.0
        self.batches_seen.add_(1)
        return (self.batches_seen / max(1, self.config.kl_annealing_batches)).clamp(max=1)

    def _decode_with_cache(
        self, token_ids: Tensor, encoder_outputs: RorepoEncoderOutput, cache: Cache | None
    ) -> dict[str, Any]:
        """Decode `token_ids`, storing the GRU's states in `cache` so that beam search reorders them.

        The states are the keys of one cache layer. Its values are the unconditional states, which `guidance` needs.
        """
        state_cache = getattr(cache, "self_attention_cache", cache)
        cached_length = 0 if state_cache is None else int(state_cache.get_seq_length())
        state = unconditional_state = None
        if state_cache is not None and cached_length:
            state = state_cache.layers[0].keys[:, 0, cached_length - 1]  # (batch_size, hidden_size)
            unconditional_state = state_cache.layers[0].values[:, 0, cached_length - 1]
        states, log_probs = self._decode_tokens(token_ids, encoder_outputs, state)
        unconditional_states = states
        if self.config.guidance:
            empty_context = self.encoder.encode_empty_context(encoder_outputs)
            unconditional_states, unconditional_log_probs = self._decode_tokens(
                token_ids, empty_context, unconditional_state
            )
            log_probs = (log_probs - self.config.guidance * unconditional_log_probs).log_softmax(-1)
        if state_cache is not None:
            state_cache.update(states[:, None], unconditional_states[:, None], 0)
        return {"logits": log_probs, "cache": cache}

    def _decode_tokens(
        self, token_ids: Tensor, encoder_outputs: RorepoEncoderOutput, state: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Return the states and next-token log-probabilities after `token_ids`. `state=None` starts a reply."""
        if state is None:
            token_ids = torch.cat([encoder_outputs.speaker_ids[:, None], token_ids[:, 1:]], 1)
        embeddings, token_indices = self.encoder.embed_packed(token_ids)
        states, state_indices = self.decoder(embeddings, token_indices, encoder_outputs, encoder_outputs.latent, state)
        states = states[state_indices]  # (batch_size, length, hidden_size)
        return states, self.vocabulary(self.decoder.output_norm(states))


RorepoForConditionalGeneration.register_for_auto_class("AutoModelForSeq2SeqLM")
