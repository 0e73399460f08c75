"""RoRePo's layers, which minimize computation on padding.

Inputs are packed: `token_indices` is a `(batch_size, length)` tensor of indices into them, with -1 for padding.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.distributions import Normal
from torch.nn import functional as F

from .configuration_rorepo import RorepoConfig
from .packing import apply_dropout, assign_token_indices, get_block_token_budget, pad_to_multiple, round_up_to_multiple

# As in `packing`, sizes are rounded up to limit the number of distinct tensor shapes on a CPU.
ROW_MULTIPLE = 8
LENGTH_MULTIPLE = 4


class Gru(nn.GRUCell):
    """A batched GRU over sequences of different lengths. A sequence leaves the batch when it ends."""

    def run_packed(
        self,
        embeddings: Tensor,
        token_indices: Tensor,
        state: Tensor | None = None,
        feedback: Callable[..., Tensor] | None = None,
        feedback_inputs: Sequence[Tensor] = (),
    ) -> tuple[Tensor, Tensor]:
        """Run the GRU over packed sequences.

        Args:
            embeddings: `(tokens, input_size)`, the packed inputs.
            token_indices: `(batch_size, steps)`, each sequence's indices into `embeddings`, right-padded with -1.
            state: `(batch_size, hidden_size)`, the initial state. The default is zero.
            feedback: Computes an additional, already projected input from the state and `feedback_inputs`.
            feedback_inputs: Tensors with one row per sequence.

        Returns:
            The packed states, and the `(batch_size, steps)` index of each step's state among them.
        """
        attention_mask = token_indices >= 0
        # Sorted by descending length, the sequences that are active at a step are always a prefix of the batch.
        order = attention_mask.sum(1).argsort(descending=True, stable=True)
        step_batch_sizes = [
            min(round_up_to_multiple(count, ROW_MULTIPLE), len(token_indices))
            for count in attention_mask.sum(0).tolist()
        ]
        row_indices = torch.arange(len(token_indices), device=token_indices.device)
        is_active = row_indices < token_indices.new_tensor(step_batch_sizes)[:, None]  # (steps, batch_size)

        projected = F.linear(pad_to_multiple(embeddings), self.weight_ih, self.bias_ih)  # (tokens, 3 * hidden_size)
        time_major_indices = token_indices[order].T[is_active].clamp(min=0)
        steps = F.embedding(time_major_indices, projected).split(step_batch_sizes)
        state = projected.new_zeros(len(token_indices), self.hidden_size) if state is None else state[order]
        state = state.to(self.weight_hh.dtype)
        feedback_inputs = [tensor[order] for tensor in feedback_inputs]

        states = []
        for step in steps:
            if len(step) < len(state):
                state = state[: len(step)]
                feedback_inputs = [tensor[: len(step)] for tensor in feedback_inputs]
            inputs = step if feedback is None else step + feedback(state, *feedback_inputs)
            state = self._compute_step(inputs, state)
            states.append(state)
        state_indices = assign_token_indices(is_active).T[
            order.argsort()
        ]  # (batch_size, steps), in the original order.
        return torch.cat(states), state_indices.masked_fill(~attention_mask, -1)

    def _compute_step(self, projected: Tensor, state: Tensor) -> Tensor:
        """Compute one step of `nn.GRUCell` on an input that is already multiplied by `weight_ih`."""
        input_reset, input_update, input_new = projected.chunk(3, 1)
        state_reset, state_update, state_new = F.linear(state, self.weight_hh, self.bias_hh).chunk(3, 1)
        reset = (input_reset + state_reset).sigmoid()
        new = torch.addcmul(input_new, reset, state_new).tanh()
        attention_output = (input_update + state_update).sigmoid()
        return torch.lerp(new.to(state.dtype), state, attention_output.to(state.dtype))

    def compute_last_states(self, embeddings: Tensor, token_indices: Tensor) -> Tensor:
        """Return the `(batch_size, hidden_size)` last state of each sequence, which is zero for an empty one."""
        states, state_indices = self.run_packed(embeddings, token_indices)
        return gather_or_zero(states, state_indices.amax(1))


def gather_or_zero(embeddings: Tensor, token_indices: Tensor) -> Tensor:
    """Return `embeddings[token_indices]`, with zeros for the index -1."""
    padded_embeddings = F.pad(embeddings, (0, 0, 1, 0))
    return F.embedding(token_indices + 1, padded_embeddings)


def pool_mean(states: Tensor, attention_mask: Tensor) -> Tensor:
    """Average `(batch_size, length, hidden_size)` states over their length. Padding states must be zero."""
    return states.sum(1) / attention_mask.sum(1, keepdim=True).clamp(min=1)


def build_position_embeddings(length: int, hidden_size: int, reference: Tensor) -> Tensor:
    """Return the `(length, hidden_size)` sinusoids of Vaswani et al. (2017), typed and placed as `reference`."""
    frequencies = 10_000 ** (-torch.arange(0, hidden_size, 2, device=reference.device) / hidden_size)
    angles = torch.arange(length, device=reference.device)[:, None] * frequencies  # (length, hidden_size / 2)
    interleaved = torch.stack([angles.sin(), angles.cos()], -1).flatten(1)
    return interleaved[:, :hidden_size].to(reference.dtype)


class RelationAwareAttention(nn.Module):
    """Self-attention with a term for each clipped distance on keys and values (Shaw et al. 2018, Eqs. 3 and 4)."""

    def __init__(self, config: RorepoConfig) -> None:
        super().__init__()
        self.num_heads = config.num_attention_heads
        self.max_distance = config.max_relative_position
        head_size = config.hidden_size // self.num_heads
        distance_count = 2 * self.max_distance + 1
        self.query_key_value = nn.Linear(config.hidden_size, 3 * self.num_heads * head_size)
        self.output = nn.Linear(self.num_heads * head_size, config.hidden_size)
        self.relative_keys = nn.Embedding(distance_count, head_size) if config.use_relative_positions else None
        self.relative_values = nn.Embedding(distance_count, head_size) if config.use_relative_positions else None

    def forward(self, states: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return `(batch_size, length, hidden_size)` outputs and `(batch_size, heads, length, length)` weights."""
        projected = self.query_key_value(states).unflatten(-1, (3, self.num_heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)  # Each (batch_size, heads, length, head_size).
        query = query * query.shape[-1] ** -0.5
        scores = query @ key.mT  # (batch_size, heads, length, length)

        positions = torch.arange(states.shape[1], device=states.device)
        clipped_distances = (positions - positions[:, None]).clamp(-self.max_distance, self.max_distance)
        distance_indices = (clipped_distances + self.max_distance).expand_as(scores)  # Rows of the relative embeddings.
        if self.relative_keys is not None:
            scores = scores + F.linear(query, self.relative_keys.weight).gather(-1, distance_indices)
        weights = apply_masked_softmax(scores, attention_mask[:, None, None])

        attention_output = weights @ value  # (batch_size, heads, length, head_size)
        if self.relative_values is not None:
            weight_at_distance = weights.new_zeros(*weights.shape[:-1], 2 * self.max_distance + 1)
            weight_at_distance = weight_at_distance.scatter_add(-1, distance_indices, weights)
            attention_output = attention_output + weight_at_distance @ self.relative_values.weight
        return self.output(attention_output.transpose(1, 2).flatten(2)), weights


def apply_masked_softmax(scores: Tensor, attention_mask: Tensor) -> Tensor:
    """Apply softmax where `attention_mask` is true. A fully masked row gets uniform weights, not NaN."""
    return scores.masked_fill(~attention_mask, torch.finfo(scores.dtype).min).softmax(-1)


class SelfAttention(nn.Module):
    """Position embeddings, then attention layers, each with a residual connection and layer normalization."""

    def __init__(self, config: RorepoConfig, layer_count: int | None = None) -> None:
        super().__init__()
        layer_count = layer_count or config.num_hidden_layers
        self.dropout_probability = config.dropout
        self.layers = nn.ModuleList(RelationAwareAttention(config) for _ in range(layer_count))
        self.norms = nn.ModuleList(nn.LayerNorm(config.hidden_size) for _ in range(layer_count))

    def forward(self, embeddings: Tensor, token_indices: Tensor, pool: bool = False) -> Tensor:
        """Return `(batch_size, length, hidden_size)` states, or with `pool` the mean state of each sequence."""
        lengths, order = (token_indices >= 0).sum(1).sort(descending=True, stable=True)
        blocks = split_into_length_blocks(token_indices[order], lengths.tolist())
        flat_indices = torch.cat([block.flatten() for block in blocks])
        inputs = gather_or_zero(embeddings, flat_indices).split([block.numel() for block in blocks])
        block_outputs = []
        for block_inputs, block in zip(inputs, blocks, strict=True):
            states, _ = self.encode_padded(block_inputs.unflatten(0, block.shape), block >= 0)
            padding_length = token_indices.shape[1] - block.shape[1]
            block_outputs.append(pool_mean(states, block >= 0) if pool else F.pad(states, (0, 0, 0, padding_length)))
        return torch.cat(block_outputs).index_select(0, order.argsort())

    def encode_padded(self, states: Tensor, attention_mask: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Encode a padded batch. Return its states, with zeros for padding, and each layer's attention weights."""
        states = states.to(next(self.parameters()).dtype)
        states = states + build_position_embeddings(attention_mask.shape[1], states.shape[-1], states)
        layer_weights = []
        for layer, norm in zip(self.layers, self.norms, strict=True):
            attention_output, weights = layer(states, attention_mask)
            states = norm(states + apply_dropout(attention_output, self.dropout_probability, self.training))
            layer_weights.append(weights)
        return states * attention_mask[..., None], layer_weights


def split_into_length_blocks(token_indices: Tensor, lengths: list[int]) -> list[Tensor]:
    """Split sequences sorted by descending length into blocks, each padded only to fit its first sequence."""
    token_indices = F.pad(token_indices, (0, LENGTH_MULTIPLE), value=-1)
    blocks = []
    start = 0
    while start < len(token_indices):
        length = round_up_to_multiple(max(1, lengths[start]), LENGTH_MULTIPLE)
        row_count = max(1, get_block_token_budget(token_indices.device) // length)
        blocks.append(token_indices[start : start + row_count, :length])
        start += row_count
    return blocks


class GaussianHead(nn.Module):
    """Two tanh layers, then a linear mean and a softplus variance."""

    def __init__(self, config: RorepoConfig, input_size: int) -> None:
        super().__init__()
        hidden_size = config.hidden_size
        self.layers = nn.Sequential(
            nn.Linear(input_size, hidden_size), nn.Tanh(), nn.Linear(hidden_size, hidden_size), nn.Tanh()
        )
        self.mean = nn.Linear(hidden_size, config.latent_size)
        self.variance = nn.Linear(hidden_size, config.latent_size)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.layers(inputs)
        return self.mean(hidden).float(), F.softplus(self.variance(hidden).float()) + 1e-6


def build_normal(mean: Tensor, variance: Tensor) -> Normal:
    """Build a `Normal` without validation, so that the trainer's divergence check reports a NaN instead."""
    return Normal(mean, variance.sqrt(), validate_args=False)


class VocabularyHead(nn.Module):
    """The output layer. With `common_pieces`, a rare token's probability is P(rare class) P(token | rare class)."""

    def __init__(self, config: RorepoConfig) -> None:
        super().__init__()
        self.common_count = config.common_pieces or config.vocab_size
        rare_count = config.vocab_size - self.common_count
        # The last class stands for all rare tokens, if there are any.
        self.common = nn.Linear(config.hidden_size, self.common_count + bool(rare_count))
        self.rare = nn.Linear(config.hidden_size, rare_count) if rare_count else None
        self.ranks = nn.Buffer(torch.arange(config.vocab_size))  # Each token's rank by frequency.

    @torch.no_grad()
    def init_from_counts(self, counts: Tensor) -> None:
        """Sort the tokens by their `counts` in the replies, and initialize the biases to their log-frequencies."""
        counts, order = (counts + 0.1).sort(descending=True, stable=True)
        self.ranks.copy_(order.argsort())
        common, rare = counts.tensor_split([self.common_count])
        if self.rare is not None:
            common = torch.cat([common, rare.sum()[None]])
            self.rare.bias.copy_((rare / rare.sum()).log())
        self.common.bias.copy_((common / common.sum()).log())

    @torch.no_grad()
    def init_from_embeddings(self, embeddings: Tensor) -> None:
        """Initialize the weights from `(vocab_size, hidden_size)` embeddings. Call it after `init_from_counts`."""
        common, rare = embeddings[self.ranks.argsort()].tensor_split([self.common_count])
        self.common.weight[: self.common_count] = common
        if self.rare is not None:
            self.rare.weight.copy_(rare)

    def forward(self, states: Tensor) -> Tensor:
        """Return the `(..., vocab_size)` log-probabilities of all tokens."""
        scores = self.common(states).float().log_softmax(-1)
        if self.rare is not None:
            rare_scores = scores[..., -1:] + self.rare(states).float().log_softmax(-1)
            scores = torch.cat([scores[..., :-1], rare_scores], -1)
        return scores.index_select(-1, self.ranks)

    def compute_nll(self, states: Tensor, targets: Tensor) -> Tensor:
        """Return the `(tokens,)` negative log-likelihood of each target."""
        ranks = self.ranks[targets]
        nll = _compute_cross_entropy(self.common, states, ranks.clamp(max=self.common_count))
        if self.rare is None:
            return nll
        rare_indices = (ranks >= self.common_count).nonzero()[:, 0]
        rare_nll = _compute_cross_entropy(self.rare, states[rare_indices], ranks[rare_indices] - self.common_count)
        return nll.index_add(0, rare_indices, rare_nll)


def _compute_cross_entropy(layer: nn.Linear, states: Tensor, targets: Tensor) -> Tensor:
    logits = layer(pad_to_multiple(states)).float()
    return F.cross_entropy(logits, pad_to_multiple(targets), reduction="none")[: len(targets)]
