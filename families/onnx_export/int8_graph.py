"""A `BartGraph` whose weights are stored and multiplied in int8, with the rotation of `models/int8.py`.

It uses the standard operator `MatMulInteger`. In WebAssembly, ONNX Runtime's `MatMulNBits` takes ten times as long for
each generated token. Both operands are unsigned, since signed weights can saturate on a CPU without VNNI.
"""

from collections.abc import Sequence

import onnx_ir as ir
import torch
from torch import Tensor

from ...models.int8 import BLOCK_SIZE, ROTATION, apply_rotation, compute_absmax
from .graph import BartGraph

MAX_QUANTIZED_VALUE = 127.0
ZERO_POINT = 128
MIN_INPUT_SCALE = 1e-12  # Avoids a division by 0.


class Int8BartGraph(BartGraph):
    def multiply_weights(self, states: ir.Value, weights: Sequence[Tensor]) -> list[ir.Value]:
        op = self.op
        states = self._rotate_blocks(states, self.add_constant("rotation", ROTATION))
        absmax = op.ReduceMax(op.Abs(states), [-1])  # (batch_size, length, 1)
        token_scales = op.Max(op.Div(absmax, MAX_QUANTIZED_VALUE), MIN_INPUT_SCALE)
        zero_point = self.add_constant("zero_point", torch.tensor(ZERO_POINT, dtype=torch.uint8))
        quantized_states = op.QuantizeLinear(op.Div(states, token_scales), 1.0, zero_point)
        products = []
        for weight in weights:
            quantized_weight, weight_scales = self._add_quantized_weight(weight)
            product = op.MatMulInteger(quantized_states, quantized_weight, zero_point, zero_point)
            products.append(op.Mul(op.Mul(self.convert_to_float(product), weight_scales), token_scales))
        return products

    def gather_embeddings(self, weight: Tensor, token_ids: ir.Value) -> ir.Value:
        op = self.op
        quantized_weight, scales = self._add_quantized_weight(weight)
        columns = self.convert_to_float(op.Gather(quantized_weight, token_ids, axis=1))
        columns = op.Sub(columns, float(ZERO_POINT))
        columns = op.Mul(columns, op.Gather(scales, token_ids))  # (hidden_size, batch_size, length)
        return self._rotate_blocks(op.Transpose(columns, perm=[1, 2, 0]), self.add_constant("inverse", ROTATION.T))

    def _rotate_blocks(self, states: ir.Value, rotation: ir.Value) -> ir.Value:
        blocks = self.op.MatMul(self.op.Reshape(states, [-1, BLOCK_SIZE]), rotation)
        return self.op.Reshape(blocks, self.op.Shape(states), allowzero=1)

    def _add_quantized_weight(self, weight: Tensor) -> tuple[ir.Value, ir.Value]:
        """Return the rotated `(in_features, out_features)` uint8 weight, and its `(out_features,)` scales."""
        name = self.parameter_names[weight]
        rotated_weight = apply_rotation(weight.detach().cpu())
        scales = compute_absmax(rotated_weight) / MAX_QUANTIZED_VALUE  # (out_features, 1)
        quantized_weight = ((rotated_weight / scales).round() + ZERO_POINT).to(torch.uint8)
        return self.add_constant(name, quantized_weight.T), self.add_constant(f"{name}_scales", scales[:, 0])
