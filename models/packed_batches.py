"""The token indices and attention layouts of LMEDR's packed encoder and decoder.

They are computed on the CPU from the token ids alone, so the layers never synchronize with an accelerator.
`packing.py` defines token indices.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from .configuration_lmedr import LmedrConfig
from .packing import (
    AttentionLayout,
    assign_token_indices,
    copy_to_device,
    find_prefix_owners,
    group_tokens_by_row,
    left_align_rows,
    pack_shared_prefixes,
    pad_to_multiple,
)
from .tokenization_utils import IGNORE_INDEX


def prepare_context_ids(input_ids: Tensor, attention_mask: Tensor | None, config: LmedrConfig) -> Tensor:
    """Validate `(batch_size, length)` `input_ids`, and return them on the CPU with -1 for padding."""
    if config.query_token_id is None:
        raise ValueError(
            "config.query_token_id is None; load a BART checkpoint with `from_bart`, not `from_pretrained`"
        )
    is_padding = input_ids == config.pad_token_id if attention_mask is None else attention_mask == 0
    context_ids = input_ids.masked_fill(is_padding, -1).cpu()
    lengths = (context_ids >= 0).sum(1).tolist()
    if min(lengths) == 0 or max(lengths) > config.max_position_embeddings:
        raise ValueError(
            f"input_ids has rows of {min(lengths)} to {max(lengths)} tokens, but the model accepts 1 to "
            f"{config.max_position_embeddings}; `tokenizer.apply_chat_template` truncates a dialogue to that length"
        )
    if (left_align_rows(context_ids)[:, 0] == config.bos_token_id).any():
        raise ValueError("input_ids starts with bos_token_id; build it with `tokenizer.apply_chat_template`")
    return context_ids


@dataclass
class PackedRows:
    """The mapping from padded encoder rows to packed tokens. Each field is `(rows, length)`.

    Args:
        is_owned: The positions that are packed. Any other non-padding position shares a token of its owner row.
        owner_rows: The row that owns each position's token.
        token_indices: The token index of each position, and -1 for padding.
        key_counts: The number of leading tokens of its row that each position attends to.
    """

    is_owned: Tensor
    owner_rows: Tensor
    token_indices: Tensor
    key_counts: Tensor


def pack_rows(input_ids: Tensor, config: LmedrConfig) -> PackedRows:
    """Pack `(rows, length)` ids. In the paper's encoder a token attends to its whole row, so rows share no tokens."""
    if config.one_pass_encoder:
        return pack_shared_utterances(input_ids, config)
    mask = input_ids >= 0
    owner_rows = torch.arange(len(input_ids))[:, None].expand_as(input_ids)
    return PackedRows(mask, owner_rows, assign_token_indices(mask), mask.sum(1, keepdim=True).expand_as(input_ids))


def pack_shared_utterances(input_ids: Tensor, config: LmedrConfig) -> PackedRows:
    """Pack an utterance once if several rows contain it after the same prefix. The persona counts as an utterance.

    An utterance attends to no later token, so it has the same states in each such row. Of the rows

        persona  query 1
        persona  query 1  reply 1  query 2
        persona

    the second owns every token, and one pass over it computes the states of all three. With `mark_last_query`, the
    first row also owns its `query 1`, whose token type differs from that of the same utterance in the second row.
    """
    aligned_ids = left_align_rows(input_ids)  # (rows, length)
    mask = aligned_ids >= 0
    row_count, length = aligned_ids.shape
    is_utterance_start = (aligned_ids == config.query_token_id) | (aligned_ids == config.decoder_start_token_id)
    is_utterance_end = mask & F.pad((is_utterance_start | ~mask)[:, 1:], (0, 1), value=True)
    # For each position, the last position of its utterance.
    end_positions = torch.arange(length).masked_fill(~is_utterance_end, length - 1)
    end_positions = end_positions.flip(1).cummin(1).values.flip(1)

    # The lowest bit marks utterance ends, so that a persona does not match a prefix of a longer one.
    marked_ids = 2 * aligned_ids + is_utterance_end
    if config.mark_last_query:
        marked_ids = 2 * marked_ids + build_last_query_mask(aligned_ids, config)
    longest_first = mask.sum(1).argsort(descending=True, stable=True)
    prefix_owners = longest_first[find_prefix_owners(marked_ids[longest_first])][longest_first.argsort()]
    owner_rows = prefix_owners.gather(1, end_positions)
    is_owned = mask & (owner_rows == torch.arange(row_count)[:, None])
    token_indices = assign_token_indices(is_owned).gather(0, owner_rows).masked_fill(~mask, -1)

    def restore_padding(aligned: Tensor, padding_value: int) -> Tensor:
        """Move left-aligned values back to their positions in `input_ids`."""
        padded = torch.full_like(input_ids, padding_value, dtype=aligned.dtype)
        return padded.masked_scatter(input_ids >= 0, aligned[mask])

    return PackedRows(
        is_owned=restore_padding(is_owned, 0),
        owner_rows=restore_padding(owner_rows, -1),
        token_indices=restore_padding(token_indices, -1),
        key_counts=restore_padding(end_positions + 1, 0),
    )


class AttentionRows:
    """The rows in which tokens attend to packed contexts. A context shares the row of one that continues it.

    With `mark_last_query`, a context is a trunk, which is a prefix of that row, and its last query, a branch. The row's
    keys are its own trunk, followed by all of those branches.

    Attributes:
        context_rows, context_branches, trunk_lengths: `(rows,)`, for each row of `input_ids`.
        token_rows, token_branches, key_counts: `(tokens,)`, the same for each packed token. A trunk's branch is -1.
        key_indices: `(rows, keys)`, padded token indices.
    """

    def __init__(self, input_ids: Tensor, packed: PackedRows, config: LmedrConfig) -> None:
        has_branches = config.one_pass_encoder and config.mark_last_query
        is_branch = build_last_query_mask(input_ids, config) & has_branches
        is_trunk = (input_ids >= 0) & ~is_branch
        self.trunk_lengths = is_trunk.sum(1)
        self.context_rows = get_last_values(packed.owner_rows, torch.where(is_trunk.any(1, True), is_trunk, is_branch))
        branches = packed.owner_rows.masked_fill(~is_branch, -1)  # (rows, length)
        self.context_branches = get_last_values(branches, input_ids >= 0)

        self.token_rows = self.context_rows[packed.owner_rows[packed.is_owned]]
        self.token_branches = branches[packed.is_owned]
        self.key_counts = packed.key_counts.minimum(self.trunk_lengths[:, None])[packed.is_owned]
        branch_indices = group_tokens_by_row(self.token_rows.masked_fill(self.token_branches < 0, -1), len(input_ids))
        self.key_indices = torch.cat([packed.token_indices.masked_fill(is_branch, -1), branch_indices], 1)

    def build_encoder_layout(self, query_tokens: Tensor, device: torch.device) -> AttentionLayout:
        """Build the layout in which the packed tokens `query_tokens` attend to their own contexts."""
        rows = self.token_rows[query_tokens]
        return self._build_layout(rows, self.key_counts[query_tokens], self.token_branches[query_tokens], device)

    def build_decoder_layout(self, token_turns: Tensor, device: torch.device) -> AttentionLayout:
        """Build the layout in which each decoder token attends to the context of its turn in `token_turns`."""
        rows = self.context_rows[token_turns]
        return self._build_layout(rows, self.trunk_lengths[token_turns], self.context_branches[token_turns], device)

    def _build_layout(
        self, query_rows: Tensor, key_counts: Tensor, query_branches: Tensor, device: torch.device
    ) -> AttentionLayout:
        query_indices = group_tokens_by_row(query_rows, len(self.key_indices))
        return AttentionLayout(query_indices, self.key_indices, device, key_counts, query_branches, self.token_branches)


def get_last_values(values: Tensor, mask: Tensor) -> Tensor:
    """Return the value at the last true position of `mask` in each row."""
    return values.gather(1, mask.cumsum(1).argmax(1, keepdim=True))[:, 0]


def build_last_query_mask(input_ids: Tensor, config: LmedrConfig) -> Tensor:
    """Return a `(rows, length)` mask of each row's last query. A premise or a persona alone has none."""
    query_counts = (input_ids == config.query_token_id).cumsum(1)
    return (input_ids >= 0) & (query_counts > 0) & (query_counts == query_counts[:, -1:])


def mask_history(input_ids: Tensor, config: LmedrConfig) -> Tensor:
    """Replace everything after the persona with padding, in `(rows, length)` `input_ids`."""
    return input_ids.masked_fill((input_ids == config.query_token_id).cumsum(1) > 0, -1)


def build_memory_mask(input_ids: Tensor, config: LmedrConfig) -> Tensor:
    """Return a `(rows, length)` mask of the positions whose mean state is the input of a memory."""
    mask = input_ids >= 0
    is_last_query = build_last_query_mask(input_ids, config)
    # A premise or a persona has no query, so all of its positions are selected.
    is_last_query |= mask & ~is_last_query.any(1, keepdim=True)
    if config.memory_input == "mean":
        return is_last_query
    # In the one-pass encoder `<latent>` attends only to the persona, so the last `<query>` represents the context.
    is_eligible = is_last_query if config.one_pass_encoder else mask
    return is_eligible & (is_eligible.cumsum(1) == 1)


class PackedEncoderBatch:
    """The encoder's packed inputs. The rows are the contexts and then, with `encode_personas`, each distinct persona.

    In the one-pass encoder a persona's row shares all its tokens with a context, so it adds no computation.

    Attributes:
        token_ids, positions, is_last_query: `(tokens,)`, the inputs of the first layer.
        layout: The attention layout of all layers but the last.
        output_tokens, output_layout: The queries and layout of the last layer, which computes only the states of the
            contexts and the memory inputs. `context_indices` and `memory_indices` index these states.
        context_indices, context_mask: `(batch_size, length)`, the state of each input position, and the attention mask.
        memory_indices, memory_rows: `(memory tokens,)`, the states averaged into memory inputs, and the row of each.
        memory_token_counts: `(rows, 1)`, the number of those states in each row.
        persona_rows: `(batch_size,)`, the row of each turn's persona, or its own row without `encode_personas`.
    """

    def __init__(self, context_ids: Tensor, config: LmedrConfig, device: torch.device, encode_personas: bool) -> None:
        batch_size = len(context_ids)
        input_ids = context_ids
        persona_rows = torch.arange(batch_size)
        if encode_personas:
            persona_ids, persona_indices = mask_history(context_ids, config).unique(dim=0, return_inverse=True)
            input_ids = torch.cat([context_ids, persona_ids])  # (batch_size + personas, length)
            persona_rows = batch_size + persona_indices
        mask = input_ids >= 0
        packed = pack_rows(input_ids, config)
        attention_rows = AttentionRows(input_ids, packed, config)
        self.token_ids = copy_to_device(input_ids[packed.is_owned], device)
        self.positions = copy_to_device(mask.cumsum(1)[packed.is_owned] - 1, device)
        self.is_last_query = copy_to_device(build_last_query_mask(input_ids, config)[packed.is_owned], device)
        self.layout = attention_rows.build_encoder_layout(torch.arange(len(self.token_ids)), device)

        memory_mask = build_memory_mask(input_ids, config)
        is_output = torch.cat([mask[:batch_size], memory_mask[batch_size:]])
        output_tokens = packed.token_indices[is_output].unique()
        output_indices = torch.searchsorted(output_tokens, packed.token_indices).masked_fill(~is_output, -1)
        self.output_tokens = copy_to_device(pad_to_multiple(output_tokens), device)
        self.output_layout = attention_rows.build_encoder_layout(output_tokens, device)

        self.context_indices = copy_to_device(output_indices[:batch_size].clamp(min=0), device)
        self.context_mask = copy_to_device(mask[:batch_size], device)
        self.memory_indices = copy_to_device(output_indices[memory_mask], device)
        self.memory_rows = copy_to_device(memory_mask.nonzero()[:, 0], device)
        self.memory_token_counts = copy_to_device(memory_mask.sum(1, keepdim=True), device)
        self.persona_rows = copy_to_device(persona_rows, device)


def stack_replies(labels: Tensor, distractor_ids: Tensor | None) -> Tensor:
    """Return `(batch_size, replies, length)` ids on the CPU: each turn's reference, followed by its distractors."""
    parts = [labels[:, None]] if distractor_ids is None else [labels[:, None], distractor_ids]
    max_length = max(part.shape[-1] for part in parts)
    return torch.cat([F.pad(part, (0, max_length - part.shape[-1]), value=IGNORE_INDEX) for part in parts], 1).cpu()


class PackedDecoderBatch:
    """The decoder's packed inputs for teacher forcing. The replies of a turn attend to one copy of its context.

    Args:
        replies: `(batch_size, replies, length)`, with the reference at index 0 and -100 for padding.
        context_ids: `(batch_size, context_length)`, the encoder's input, with -1 for padding.
        needs_nll: `(batch_size, replies)`, the replies whose tokens are prediction targets.

    Attributes:
        token_ids, positions, token_turns: `(tokens,)`, the inputs of the first layer, and the batch index of each.
        context_indices: `(context tokens,)`, the rows of the flattened encoder states that cross-attention reads.
        layouts: The self-attention and cross-attention layouts of all layers but the last.
        output_tokens, output_layouts: The queries and layouts of the last layer, which computes only the states that a
            head reads: one for each distractor. `target_indices` and `eos_indices` index these states.
        targets: `(targets,)`, the token ids of the replies in `needs_nll`.
        target_turns, target_replies, target_positions: `(targets,)`, the coordinates of each target in `replies`.
        target_indices: `(targets,)`, the state that predicts each target.
        eos_indices: `(batch_size, replies)`, the state that predicts the last token of each reply.
        is_padding_reply: `(batch_size, replies)`, true where a turn has fewer distractors than the others.
    """

    def __init__(
        self, replies: Tensor, context_ids: Tensor, needs_nll: Tensor, config: LmedrConfig, device: torch.device
    ) -> None:
        mask = replies != IGNORE_INDEX
        lengths = mask.sum(-1)  # (batch_size, replies)
        # The decoder's input is the prefix, followed by every token of the reply but the last.
        prefix = torch.tensor(config.reply_prefix).expand(*lengths.shape, -1)  # (batch_size, replies, 1 or 2)
        input_ids = torch.cat([prefix, replies[..., :-1]], -1)
        input_mask = torch.cat([mask[..., :1].expand_as(prefix), mask[..., 1:]], -1)
        is_owned, token_indices = pack_shared_prefixes(input_ids, input_mask)
        token_turns, _, positions = is_owned.nonzero(as_tuple=True)
        self.token_ids = copy_to_device(input_ids[is_owned], device)
        self.positions = copy_to_device(positions, device)
        self.token_turns = copy_to_device(token_turns, device)

        context = pack_rows(context_ids, config)
        attention_rows = AttentionRows(context_ids, context, config)
        self.context_indices = copy_to_device(context.is_owned.flatten().nonzero()[:, 0], device)

        def build_layouts(query_tokens: Tensor, query_indices: Tensor) -> tuple[AttentionLayout, AttentionLayout]:
            """Build both layouts for `query_tokens`. `query_indices` maps each input position into `query_tokens`."""
            key_counts = positions[query_tokens] + 1
            self_layout = AttentionLayout(query_indices.flatten(0, 1), token_indices.flatten(0, 1), device, key_counts)
            return self_layout, attention_rows.build_decoder_layout(token_turns[query_tokens], device)

        token_count = len(positions)
        self.layouts = build_layouts(torch.arange(token_count), token_indices)

        # (batch_size, replies, length): the token whose state predicts each position of `replies`.
        predictor_indices = token_indices[..., prefix.shape[-1] - 1 :]
        is_target = mask & needs_nll[..., None]
        eos_positions = (lengths - 1).clamp(min=0)[..., None]
        eos_indices = predictor_indices.gather(2, eos_positions)[..., 0].clamp(min=0)
        target_indices = predictor_indices[is_target]
        output_tokens = select_output_tokens(torch.cat([target_indices, eos_indices.flatten()]), token_count)
        is_output = torch.isin(token_indices, output_tokens)
        output_indices = torch.searchsorted(output_tokens, token_indices).masked_fill(~is_output, -1)
        self.output_tokens = copy_to_device(pad_to_multiple(output_tokens), device)
        self.output_layouts = build_layouts(output_tokens, output_indices)

        target_turns, target_replies, target_positions = is_target.nonzero(as_tuple=True)
        self.targets = copy_to_device(replies[is_target], device)
        self.target_turns = copy_to_device(target_turns, device)
        self.target_replies = copy_to_device(target_replies, device)
        self.target_positions = copy_to_device(target_positions, device)
        self.target_indices = copy_to_device(torch.searchsorted(output_tokens, target_indices), device)
        self.eos_indices = copy_to_device(torch.searchsorted(output_tokens, eos_indices), device)
        self.is_padding_reply = copy_to_device(lengths == 0, device)


def select_output_tokens(token_indices: Tensor, token_count: int) -> Tensor:
    """Return, in ascending order, the tokens in `range(token_count)` that occur in `token_indices`."""
    return token_indices.bincount(minlength=token_count).nonzero()[:, 0]


def count_context_copies(context_ids: Tensor) -> int:
    """Count the consecutive rows that hold the same context. `generate()` repeats each turn for its beams or samples.

    The result is the greatest common divisor of the run lengths of equal rows: 2 for the rows A A B B B B.
    """
    _, run_lengths = context_ids.unique_consecutive(dim=0, return_counts=True)
    return math.gcd(*run_lengths.tolist())
