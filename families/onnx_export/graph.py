"""An ONNX graph under construction, with BART's sublayers in fp32."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir
from onnxscript import GraphBuilder
from torch import Tensor, nn
from transformers.models.bart.modeling_bart import BartAttention, BartDecoder, BartEncoder

from ...models.packed_bart import Layer

OPSET_VERSION = 21
IR_VERSION = 10
MASKED_SCORE = -1e9  # Finite, so that a padding position, which attends to no key, does not produce NaN.

type Shape = Sequence[int | str]
type KeysAndValues = tuple[ir.Value, ir.Value]  # Each is (batch_size, heads, key_length, head_dim).


class BartGraph:
    """Append the operators of the modules of `model` to a graph. Each parameter is stored once.

    Attributes:
        op: Appends one operator and returns its output, as in `op.Add(x, 1)`.
    """

    def __init__(self, name: str, model: nn.Module) -> None:
        graph = ir.Graph([], [], nodes=[], opset_imports={"": OPSET_VERSION}, name=name)
        self.builder = GraphBuilder(graph)
        self.op = self.builder.op
        self.parameter_names: dict[Tensor, str] = {parameter: name for name, parameter in model.named_parameters()}

    def add_input(self, name: str, shape: Shape, dtype: ir.DataType = ir.DataType.FLOAT) -> ir.Value:
        return self.builder.input(name, dtype, ir.Shape(shape))

    def add_output(self, name: str, value: ir.Value, shape: Shape) -> None:
        value.dtype = ir.DataType.FLOAT
        value.shape = ir.Shape(shape)
        self.builder.add_output(value, name)

    def add_constant(self, name: str, tensor: Tensor) -> ir.Value:
        """Return the initializer `name`, which is created from `tensor` on the first call."""
        if name not in self.builder.graph.initializers:
            self.builder.initializer(ir.tensor(tensor.detach().cpu().contiguous().numpy()), name)
        return self.builder.graph.initializers[name]

    def add_parameter(self, parameter: Tensor) -> ir.Value:
        return self.add_constant(self.parameter_names[parameter], parameter)

    def save_model(self, path: Path) -> None:
        model = ir.Model(self.builder.graph, ir_version=IR_VERSION, producer_name="lmedr")
        for node in model.graph:
            node.metadata_props.clear()
        ir.save(model, path)

    def convert_to_float(self, value: ir.Value) -> ir.Value:
        return self.op.Cast(value, to=ir.DataType.FLOAT)

    def count_true(self, mask: ir.Value) -> ir.Value:
        """Count the true elements in each row of a `(batch_size, length)` mask. The result is `(batch_size, 1)`."""
        return self.op.ReduceSum(self.op.Cast(mask, to=ir.DataType.INT64), [1])

    def count_cumulatively(self, mask: ir.Value, reverse: bool = False, exclusive: bool = False) -> ir.Value:
        """Count the true elements of a `(batch_size, length)` mask up to each position, or from it with `reverse`."""
        counts = self.op.Cast(mask, to=ir.DataType.INT64)
        return self.op.CumSum(counts, 1, reverse=int(reverse), exclusive=int(exclusive))

    def get_size(self, value: ir.Value, axis: int) -> ir.Value:
        """Return the size of a non-negative `axis` of `value`, with shape `(1,)`."""
        return self.op.Shape(value, start=axis, end=axis + 1)

    def build_attention_bias(self, is_visible: ir.Value) -> ir.Value:
        return self.op.Where(is_visible, 0.0, MASKED_SCORE)

    def multiply_weights(self, states: ir.Value, weights: Sequence[Tensor]) -> list[ir.Value]:
        """Compute `states @ weight.T` for each of `weights`."""
        return [self.op.MatMul(states, self._add_transposed_weight(weight)) for weight in weights]

    def gather_embeddings(self, weight: Tensor, token_ids: ir.Value) -> ir.Value:
        """Compute `weight[token_ids]`, from the initializer that `multiply_weights` uses for the tied LM head."""
        columns = self.op.Gather(self._add_transposed_weight(weight), token_ids, axis=1)
        return self.op.Transpose(columns, perm=[1, 2, 0])  # (batch_size, length, hidden_size)

    def _add_transposed_weight(self, weight: Tensor) -> ir.Value:
        return self.add_constant(self.parameter_names[weight], weight.T)

    def apply_linears(self, states: ir.Value, *layers: nn.Linear) -> list[ir.Value]:
        """Apply each of `layers` to the same `states`."""
        products = self.multiply_weights(states, [layer.weight for layer in layers])
        pairs = zip(products, layers, strict=True)
        return [self.op.Add(product, self.add_parameter(layer.bias)) for product, layer in pairs]

    def apply_norm(self, norm: nn.LayerNorm, states: ir.Value) -> ir.Value:
        weight = self.add_parameter(norm.weight)
        bias = self.add_parameter(norm.bias)
        return self.op.LayerNormalization(states, weight, bias, epsilon=norm.eps)

    def embed_tokens(
        self, stack: BartEncoder | BartDecoder, token_ids: ir.Value, positions: ir.Value, offsets: ir.Value | None
    ) -> ir.Value:
        """Compute the first layer's input. `offsets` are added to the `(batch_size, length, hidden_size)` tokens."""
        op = self.op
        embeddings = self.gather_embeddings(stack.embed_tokens.weight, token_ids)
        embeddings = op.Mul(embeddings, float(stack.embed_tokens.embed_scale))
        if offsets is not None:
            embeddings = op.Add(embeddings, offsets)
        table = stack.embed_positions
        position_embeddings = op.Gather(self.add_parameter(table.weight), op.Add(positions, table.offset))
        return self.apply_norm(stack.layernorm_embedding, op.Add(embeddings, position_embeddings))

    def project_heads(self, attention: BartAttention, states: ir.Value, *layers: nn.Linear) -> list[ir.Value]:
        """Apply each of `layers`, and split its output into `(batch_size, heads, length, head_dim)`."""
        shape = [0, 0, attention.num_heads, attention.head_dim]  # 0 copies the input's size.
        outputs = self.apply_linears(states, *layers)
        return [self.op.Transpose(self.op.Reshape(output, shape), perm=[0, 2, 1, 3]) for output in outputs]

    def apply_attention(
        self, attention: BartAttention, queries: ir.Value, segments: Sequence[KeysAndValues], bias: ir.Value
    ) -> ir.Value:
        """Attend to the concatenation of `segments` without copying them, and apply the output projection."""
        op = self.op
        queries = op.Mul(queries, attention.scaling)  # (batch_size, heads, length, head_dim)
        scores = [op.MatMul(queries, op.Transpose(keys, perm=[0, 1, 3, 2])) for keys, _ in segments]
        weights = op.Softmax(op.Add(op.Concat(*scores, axis=3), bias))  # (batch_size, heads, length, key_length)
        segment_weights = [weights]
        if len(segments) > 1:
            lengths = op.Concat(*[self.get_size(keys, 2) for keys, _ in segments], axis=0)
            segment_weights = op.Split(weights, lengths, axis=3, _outputs=len(segments))
        outputs = [op.MatMul(part, values) for part, (_, values) in zip(segment_weights, segments, strict=True)]
        output = op.Transpose(op.Sum(*outputs), perm=[0, 2, 1, 3])  # (batch_size, length, heads, head_dim)
        return self.apply_linears(op.Reshape(output, [0, 0, attention.embed_dim]), attention.out_proj)[0]

    def apply_self_attention(
        self, layer: Layer, states: ir.Value, bias: ir.Value, past: KeysAndValues | None = None
    ) -> tuple[ir.Value, KeysAndValues]:
        """Return the sublayer's output, and the keys and values of `past` followed by those of `states`."""
        attention = layer.self_attn
        projections = (attention.q_proj, attention.k_proj, attention.v_proj)
        queries, keys, values = self.project_heads(attention, states, *projections)
        if past is not None:
            keys = self.op.Concat(past[0], keys, axis=2)
            values = self.op.Concat(past[1], values, axis=2)
        update = self.apply_attention(attention, queries, [(keys, values)], bias)
        return self.apply_norm(layer.self_attn_layer_norm, self.op.Add(states, update)), (keys, values)

    def apply_feed_forward(self, layer: Layer, states: ir.Value) -> ir.Value:
        (activations,) = self.apply_linears(states, layer.fc1)  # (batch_size, length, ffn_dim)
        (update,) = self.apply_linears(self.op.Gelu(activations), layer.fc2)
        return self.apply_norm(layer.final_layer_norm, self.op.Add(states, update))
