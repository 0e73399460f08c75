"""Utilities that pack the tokens of a batch into one `(tokens, hidden_size)` matrix.

Linear layers, which are nearly all of the computation, then process no per-sequence padding. Only attention needs
padded rows, and it runs on blocks of rows of similar length.

A *token index* is a token's row in the packed matrix. A padded matrix of token indices has -1 for padding.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

# A CPU compiles and caches a bf16 kernel for each shape, so sizes are rounded up to bound the number of kernels.
TOKEN_COUNT_MULTIPLE = 64
ROW_LENGTH_MULTIPLE = 16
# A CPU is faster with attention blocks that fit its cache, and an accelerator with few kernel launches.
CPU_BLOCK_TOKENS = 512
ACCELERATOR_BLOCK_TOKENS = 32768


def is_cpu(device: torch.device) -> bool:
    return device.type == "cpu"


def get_block_token_budget(device: torch.device) -> int:
    """Return the maximum number of key tokens in an attention block on `device`."""
    return CPU_BLOCK_TOKENS if is_cpu(device) else ACCELERATOR_BLOCK_TOKENS


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy a CPU tensor to `device` without synchronizing."""
    return tensor.to(device, non_blocking=True)


def round_up_to_multiple(count: int, multiple: int) -> int:
    return (count + multiple - 1) // multiple * multiple


def pad_to_multiple(tokens: Tensor) -> Tensor:
    """Zero-pad the first dimension of `tokens` to a multiple of `TOKEN_COUNT_MULTIPLE`.

    No token index refers to the padding. It is skipped in inference mode without CPU autocast, which is how a CPU
    generates replies, because no bf16 kernel is compiled then.
    """
    if torch.is_inference_mode_enabled() and not torch.is_autocast_enabled("cpu"):
        return tokens
    padding_count = round_up_to_multiple(len(tokens), TOKEN_COUNT_MULTIPLE) - len(tokens)
    trailing_dimensions = (0, 0) * (tokens.dim() - 1)
    return F.pad(tokens, (*trailing_dimensions, 0, padding_count))


def assign_token_indices(mask: Tensor) -> Tensor:
    """Assign token indices where `mask` is true: `[[T, T, F], [T, F, F]]` -> `[[0, 1, -1], [2, -1, -1]]`."""
    cumulative_count = mask.flatten().cumsum(0).view_as(mask)
    return (cumulative_count - 1).masked_fill(~mask, -1)


def left_align_rows(rows: Tensor) -> Tensor:
    """Move each row's -1 padding to its end, and drop the columns of only padding, keeping at least one column."""
    padding_last = (rows < 0).argsort(dim=1, stable=True)
    max_length = int((rows >= 0).sum(1).max())
    return rows.gather(1, padding_last)[:, : max(1, max_length)]


def group_tokens_by_row(token_rows: Tensor, row_count: int) -> Tensor:
    """Return a padded matrix of token indices, with each token in its row of `token_rows`, or in none if that is -1."""
    token_counts = (token_rows + 1).bincount(minlength=row_count + 1)
    _, *tokens_by_row = token_rows.argsort(stable=True).split(token_counts.tolist())
    return pad_sequence(tokens_by_row, batch_first=True, padding_value=-1)


def find_prefix_owners(rows: Tensor) -> Tensor:
    """Find, for each position of each row, the first row with the same prefix up to and including that position.

    The rows   5 6 7   give   0 0 0
               5 8 9          0 1 1
               5 6 1          0 0 2
    """
    # After sorting, rows with a common prefix are adjacent.
    sorted_rows, sorted_indices = rows.unique(dim=0, return_inverse=True)  # (distinct rows, length), (rows,)
    differs_from_previous = F.pad(sorted_rows[1:] != sorted_rows[:-1], (0, 0, 1, 0))
    has_diverged = differs_from_previous.cumsum(1) > 0
    # Within a column, each diverged row starts a new prefix, so the cumulative sum is a prefix id.
    prefix_ids = has_diverged.cumsum(0)[sorted_indices]  # (rows, length)
    row_indices = torch.arange(len(rows))[:, None].expand_as(prefix_ids)
    first_rows = torch.full_like(prefix_ids, len(rows)).scatter_reduce(0, prefix_ids, row_indices, "amin")
    return first_rows.gather(0, prefix_ids)


def pack_shared_prefixes(input_ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Pack `(batch_size, replies, length)` ids so that the replies of a turn share the tokens of a common prefix.

    A causal decoder gives such tokens the same state, so it is computed once.

    Returns:
        A mask of the positions to pack, and the token index of every position. Both have the shape of `input_ids`.
    """
    batch_size, reply_count, _ = input_ids.shape
    row_indices = torch.arange(batch_size * reply_count)[:, None]  # (batch_size * replies, 1)
    rows = input_ids.masked_fill(~mask, -1).flatten(0, 1)  # (batch_size * replies, length)
    # Prepending the batch index prevents sharing between turns.
    owner_rows = find_prefix_owners(torch.cat([row_indices // reply_count, rows], 1))[:, 1:]
    is_owned = mask & (owner_rows == row_indices).view_as(mask)
    token_indices = assign_token_indices(is_owned).flatten(0, 1).gather(0, owner_rows)
    return is_owned, token_indices.view_as(mask)


def apply_dropout(states: Tensor, rate: float, training: bool) -> Tensor:
    """Apply dropout. On a CPU, use one random byte per element, which rounds `rate` to a multiple of 1/256.

    `F.dropout` on a CPU costs as much as the matrix products.
    """
    if not training or rate == 0 or not is_cpu(states.device):
        return F.dropout(states, rate, training)
    threshold = min(round(rate * 256), 255)
    random_words = torch.empty(round_up_to_multiple(states.numel(), 8) // 8, dtype=torch.int64).random_(-(2**63), None)
    random_bytes = random_words.view(torch.uint8)[: states.numel()].view(states.shape)
    keep_mask = random_bytes.ge_(threshold).to(states.dtype)
    return states * keep_mask.mul_(256 / (256 - threshold))


@dataclass
class AttentionBlock:
    """Padded rows that one attention call processes."""

    row_count: int
    query_length: int
    key_length: int
    attention_bias: Tensor  # (rows, 1, query_length or 1, key_length): 0 for a visible key, -inf for a masked one.


class AttentionLayout:
    """The attention pattern of packed tokens. It is computed on the CPU, and its tensors are copied to `device`.

    Args:
        query_indices, key_indices: Padded matrices of token indices. The queries of a row attend to the keys of that
            row. A token that is a query in several rows must attend to the same keys in each.
        key_counts: `(query tokens,)`, the number of leading keys of its row that each query attends to. The default
            is all of them.
        query_branches, key_branches: `(query tokens,)` and `(key tokens,)`, with -1 for a token in no branch. A query
            also attends to the keys of its branch, which follow the leading keys of its row.

    Attributes:
        query_indices, key_indices: The token index of each position in the concatenated, flattened blocks.
        output_indices: For each query token, a position in the flattened blocks that holds its output.
    """

    def __init__(
        self,
        query_indices: Tensor,
        key_indices: Tensor,
        device: torch.device,
        key_counts: Tensor | None = None,
        query_branches: Tensor | None = None,
        key_branches: Tensor | None = None,
    ) -> None:
        query_indices = F.pad(left_align_rows(query_indices), (0, ROW_LENGTH_MULTIPLE), value=-1)
        key_indices = F.pad(left_align_rows(key_indices), (0, ROW_LENGTH_MULTIPLE), value=-1)
        query_lengths = (query_indices >= 0).sum(1)  # (rows,)
        key_lengths = (key_indices >= 0).sum(1)  # (rows,)
        remaining_rows = key_lengths.argsort(descending=True, stable=True)
        remaining_rows = remaining_rows[query_lengths[remaining_rows] > 0]

        self.blocks: list[AttentionBlock] = []
        query_chunks = []
        key_chunks = []
        while len(remaining_rows):
            key_length = round_up_to_multiple(int(key_lengths[remaining_rows[0]]), ROW_LENGTH_MULTIPLE)
            rows, remaining_rows = remaining_rows.tensor_split([max(1, get_block_token_budget(device) // key_length)])
            query_length = round_up_to_multiple(int(query_lengths[rows].max()), ROW_LENGTH_MULTIPLE)
            block_queries = query_indices[rows, :query_length]
            # A padding query (-1) reads the last token's key count. Its output is discarded, so any count is valid.
            block_key_counts = key_lengths[rows, None] if key_counts is None else key_counts[block_queries]
            attention_mask = torch.arange(key_length) < block_key_counts[:, None, :, None]
            block_keys = key_indices[rows, :key_length]
            if query_branches is not None and key_branches is not None:
                block_branches = key_branches[block_keys].masked_fill(block_keys < 0, -1)[:, None, None]
                is_same_branch = block_branches == query_branches[block_queries][:, None, :, None]
                attention_mask |= is_same_branch & (block_branches >= 0)
            attention_bias = torch.where(attention_mask, 0, -torch.inf).bfloat16()  # Both values are exact in bf16.
            self.blocks.append(
                AttentionBlock(len(rows), query_length, key_length, copy_to_device(attention_bias, device))
            )
            query_chunks.append(block_queries.flatten())
            key_chunks.append(block_keys.flatten())

        flat_queries = torch.cat(query_chunks)  # (block positions,)
        valid_positions = (flat_queries >= 0).nonzero()[:, 0]
        output_indices = torch.zeros(int(flat_queries.max()) + 1, dtype=torch.long)
        output_indices = output_indices.scatter_reduce(0, flat_queries[valid_positions], valid_positions, "amax")
        self.output_indices = copy_to_device(pad_to_multiple(output_indices), device)
        self.query_indices = copy_to_device(flat_queries.clamp(min=0), device)
        self.key_indices = copy_to_device(torch.cat(key_chunks).clamp(min=0), device)
