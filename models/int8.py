"""Linear layers that multiply in int8, for inference on an x86 CPU. The model also keeps its fp32 weights.

BART has a few outlier features, next to which plain quantization rounds the others to zero. So the same rotation is
first applied to inputs and weights, which preserves their product and spreads each feature over its block (Ashkboos et
al. 2024, QuaRot). Each token is then quantized with its own scale.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

MIN_FEATURES = 256  # A layer with fewer input or output features gains nothing.
BLOCK_SIZE = 32  # The number of features that are rotated together.
MAX_QUANTIZED_WEIGHT = 63  # Without VNNI, a CPU sums two products with inputs of up to 255 in 16 bits.
MAX_QUANTIZED_INPUT = 127
INPUT_ZERO_POINT = 128  # FBGEMM's inputs are unsigned.
PACKING_CHUNK_ROWS = 256  # So that the intermediate results fit in a CPU's cache.

# Keyed by weight storage, so that models that share weights share entries, and a model can still be copied and saved.
PACKED_WEIGHT_CACHE = WeakIdKeyDictionary()


def build_hadamard_rotation() -> Tensor:
    """Build a `(BLOCK_SIZE, BLOCK_SIZE)` Hadamard matrix. Random row signs keep equal features from accumulating."""
    matrix = torch.ones(1, 1)
    while len(matrix) < BLOCK_SIZE:
        matrix = torch.kron(matrix, torch.tensor([[1.0, 1.0], [1.0, -1.0]]))
    signs = (torch.rand(BLOCK_SIZE, 1, generator=torch.Generator().manual_seed(0)) - 0.5).sign()
    return signs * matrix / BLOCK_SIZE**0.5


ROTATION = build_hadamard_rotation()


def apply_rotation(values: Tensor) -> Tensor:
    """Rotate each block of `BLOCK_SIZE` features in the last dimension of `values`."""
    return torch.mm(values.reshape(-1, BLOCK_SIZE), ROTATION).view(values.shape)


def compute_absmax(values: Tensor) -> Tensor:
    """Return the largest magnitude over the last dimension of `values`, with shape `(..., 1)` and never zero."""
    return torch.maximum(values.amax(-1, keepdim=True), values.amin(-1, keepdim=True).neg_()).clamp_(min=1e-12)


def multiply_int8(values: Tensor, packed_weight: Any) -> Tensor:
    """Multiply `(..., in_features)` `values` by the transpose of a weight from `pack_weight`.

    In a matrix of several rows, the result for a row does not depend on the others.
    """
    values = apply_rotation(values)
    if values.numel() == values.shape[-1]:  # FBGEMM's scale for the whole tensor is then that of the token.
        return torch.ops.quantized.linear_dynamic.default(values, packed_weight)
    scales = compute_absmax(values)  # (..., 1)
    multiply = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
    return multiply(values.div_(scales), 1 / MAX_QUANTIZED_INPUT, INPUT_ZERO_POINT, packed_weight).mul_(scales)


class FrozenInt8Product(torch.autograd.Function):
    """`hidden_states @ weight.T` for a frozen `weight`, in int8 in the backward pass too."""

    @staticmethod
    def forward(ctx: Any, hidden_states: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(weight)
        return multiply_int8(hidden_states, get_packed_weight(weight))

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:
        (weight,) = ctx.saved_tensors
        return multiply_int8(grad_output, get_packed_weight(weight.T)), None


class Int8Linear(nn.Linear):
    """An int8 linear layer. It falls back to `nn.Linear` to train its weight, off the CPU, or outside fp32."""

    @property
    def can_use_int8(self) -> bool:
        weight = self.weight
        trains_weight = torch.is_grad_enabled() and weight.requires_grad
        is_cpu_fp32 = weight.is_cpu and weight.dtype == torch.float32
        return is_cpu_fp32 and not trains_weight and not torch.is_autocast_enabled("cpu")

    def forward(self, hidden_states: Tensor) -> Tensor:
        if not self.can_use_int8:
            return super().forward(hidden_states)
        output = FrozenInt8Product.apply(hidden_states, self.weight)
        return output if self.bias is None else output.add_(self.bias)


def bind_linear_layers(*layers: nn.Module) -> Callable[[Tensor], Tensor]:
    """Return a function for inference that concatenates the outputs of `layers`, until their weights change.

    Layers in int8 share one product, and their packed weight is looked up once.
    """
    int8_layers = [layer for layer in layers if isinstance(layer, Int8Linear) and layer.can_use_int8]
    if len(int8_layers) < len(layers):
        return lambda hidden_states: torch.cat([layer(hidden_states) for layer in layers], -1)
    packed_weight = get_packed_weight(*(layer.weight for layer in int8_layers))
    if int8_layers[0].bias is None:
        return lambda hidden_states: multiply_int8(hidden_states, packed_weight)
    bias = torch.cat([layer.bias for layer in int8_layers])
    return lambda hidden_states: multiply_int8(hidden_states, packed_weight).add_(bias)


def get_weight_version(weight: Tensor) -> int:
    """Return a counter of the in-place changes to `weight`. An inference tensor has none."""
    return 0 if weight.is_inference() else weight._version


def get_packed_weight(*weights: Tensor) -> Any:
    """Return the cached result of `pack_weight`, which is recomputed after an in-place change to one of `weights`."""
    storage_cache = PACKED_WEIGHT_CACHE.setdefault(weights[0].untyped_storage(), {})
    key = tuple((weight.data_ptr(), weight.stride()) for weight in weights)
    versions = list(map(get_weight_version, weights))
    entry = storage_cache.get(key)
    if entry is None or entry[0] != versions:
        entry = storage_cache[key] = (versions, pack_weight(*weights))
    return entry[1]


@torch.no_grad()
def pack_weight(*weights: Tensor) -> Any:
    """Concatenate the rows of `weights`, rotate and quantize each row, and pack them for FBGEMM."""
    rows = []
    row_scales = []
    for chunk in (chunk for weight in weights for chunk in weight.split(PACKING_CHUNK_ROWS)):
        rotated = apply_rotation(chunk)  # (chunk rows, in_features)
        row_scales.append(compute_absmax(rotated) / MAX_QUANTIZED_WEIGHT)
        rows.append(rotated.div_(row_scales[-1]).round_().to(torch.int8))
    scales = torch.cat(row_scales)[:, 0].double()  # (out_features,)
    zero_points = torch.zeros(len(scales), dtype=torch.long)
    # FBGEMM's packing accepts only a `qint8` tensor, and torch has deprecated every function that creates one.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*quantized tensor creation functions", UserWarning)
        quantized_weight = torch._make_per_channel_quantized_tensor(torch.cat(rows), scales, zero_points, 0)
    return torch.ops.quantized.linear_prepack(quantized_weight)


def supports_int8(device: torch.device) -> bool:
    """Return whether torch has FBGEMM for `device`, and still has the deprecated function that `pack_weight` calls."""
    has_fbgemm = torch.backends.quantized.engine in ("x86", "fbgemm") and hasattr(
        torch, "_make_per_channel_quantized_tensor"
    )
    return device.type == "cpu" and has_fbgemm


def uses_int8(model: nn.Module) -> bool:
    return any(isinstance(module, Int8Linear) for module in model.modules())


def enable_int8(model: nn.Module) -> None:
    """Convert each large enough `nn.Linear` of `model` to `Int8Linear`, in place."""
    for module in model.modules():
        if type(module) is not nn.Linear:
            continue
        if min(module.weight.shape) >= MIN_FEATURES and module.in_features % BLOCK_SIZE == 0:
            module.__class__ = Int8Linear
