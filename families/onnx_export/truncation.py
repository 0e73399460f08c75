"""The truncation of `LmedrTokenizer` as ONNX operators, since a chat template cannot count tokens."""

import onnx_ir as ir

from ...models.configuration_lmedr import LmedrConfig
from .graph import BartGraph

PREFIX_LENGTH = 2  # `<latent><persona>`
QUERY_MARKER_COUNT = 2  # `<query>` and EOS


def build_part_masks(
    graph: BartGraph, config: LmedrConfig, token_ids: ir.Value, mask: ir.Value
) -> tuple[ir.Value, ir.Value, ir.Value]:
    """Return the `(batch_size, length)` masks of the `<query>` tokens, of the persona and of the last query."""
    op = graph.op
    is_query_token = op.And(mask, op.Equal(token_ids, config.query_token_id))
    query_counts = graph.count_cumulatively(is_query_token)
    is_persona = op.And(mask, op.Equal(query_counts, 0))
    is_history = op.Xor(mask, is_persona)
    is_last_query = op.And(is_history, op.Equal(query_counts, graph.count_true(is_query_token)))
    return is_query_token, is_persona, is_last_query


def truncate_input(
    graph: BartGraph, config: LmedrConfig, token_ids: ir.Value, mask: ir.Value, max_length: int
) -> tuple[ir.Value, ir.Value]:
    """Drop the oldest turns of each row until it fits, and only then truncate its persona and its last query.

    Returns:
        The token ids and their mask, right-padded to at most `max_length`.
    """
    op = graph.op
    is_query_token, is_persona, is_last_query = build_part_masks(graph, config, token_ids, mask)
    suffix_lengths = graph.count_cumulatively(mask, reverse=True)  # (batch_size, length)
    persona_length = op.Sub(graph.count_true(is_persona), PREFIX_LENGTH)  # (batch_size, 1)
    history_budget = op.Sub(max_length - PREFIX_LENGTH, persona_length)
    starts_kept_turn = op.And(is_query_token, op.LessOrEqual(suffix_lengths, history_budget))
    keeps_history = op.And(mask, op.Greater(graph.count_cumulatively(starts_kept_turn), 0))

    # The last query keeps its end. It gets half of the budget, plus the part that the persona does not use.
    token_budget = max_length - PREFIX_LENGTH - QUERY_MARKER_COUNT
    query_budget = op.Max(op.Sub(token_budget, persona_length), token_budget // 2)
    query_length = op.Min(op.Sub(graph.count_true(is_last_query), QUERY_MARKER_COUNT), query_budget)
    is_query_end = op.LessOrEqual(suffix_lengths, op.Add(query_length, 1))  # Including its EOS.
    keeps_query = op.And(is_last_query, op.Or(is_query_token, is_query_end))

    # The persona keeps its start, and the EOS of the fact in which it is cut.
    persona_budget = op.Max(op.Sub(token_budget, query_length), 1)
    is_eos = op.And(is_persona, op.Equal(token_ids, config.eos_token_id))
    fact_token_counts = op.Sub(graph.count_cumulatively(mask), PREFIX_LENGTH)
    is_within_budget = op.Less(fact_token_counts, persona_budget)  # One token is left for that EOS.
    keeps_persona = op.And(is_persona, is_within_budget)
    fact_indices = graph.count_cumulatively(is_eos, exclusive=True)
    last_fact_index = op.ReduceMax(op.Where(keeps_persona, fact_indices, 0), [1])
    keeps_persona = op.Or(keeps_persona, op.And(is_eos, op.Equal(fact_indices, last_fact_index)))

    is_kept = op.Or(op.Or(keeps_persona, keeps_history), keeps_query)
    kept_length = op.ReduceMax(graph.count_true(is_kept), [1, 0], keepdims=0)
    # `TopK` orders equal values by index, so it lists the kept positions first and in order.
    kept_flags, indices = op.TopK(graph.convert_to_float(is_kept), op.Unsqueeze(kept_length, [0]), _outputs=2)
    return op.GatherElements(token_ids, indices, axis=1), op.Greater(kept_flags, 0.0)
