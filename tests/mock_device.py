"""A mock accelerator backed by the CPU. Like a GPU it rejects mixed-device operations, and it counts synchronizations.

Importing it registers a backend for the whole process, so tests use it in a subprocess.
"""

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("imitation")
torch.imitation.get_amp_supported_dtype = lambda: [torch.bfloat16, torch.float16]
DEVICE = torch.device("imitation", 0)
aten = torch.ops.aten
COPY_OPERATORS = {aten._to_copy.default, aten.copy_.default}
# These accept indices from any device.
INDEX_OPERATORS = {aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default}
# The host blocks until the result of these is available.
SYNCHRONIZING_OPERATORS = {
    "_local_scalar_dense",
    "nonzero",
    "unique_dim",
    "_unique2",
    "masked_select",
    "equal",
    "bincount",
}


class MockDeviceTensor(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        layout = {"strides": inner.stride(), "storage_offset": inner.storage_offset(), "dtype": inner.dtype}
        tensor = torch.Tensor._make_wrapper_subclass(cls, inner.shape, device=DEVICE, **layout)
        tensor.inner = inner
        return tensor

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator, types, args, kwargs=None):
        return dispatch_operator(operator, args, kwargs or {})

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"MockDeviceTensor({self.inner})"


class MockDeviceMode(TorchDispatchMode):
    sync_count = 0

    def __torch_dispatch__(self, operator, types, args, kwargs=None):
        return dispatch_operator(operator, args, kwargs or {})


def dispatch_operator(operator, args, kwargs):
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    reads_device = any(isinstance(tensor, MockDeviceTensor) for tensor in tensors)
    target = kwargs.get("device")
    writes_device = reads_device if target is None else target.type == DEVICE.type
    if not reads_device and not writes_device:
        return operator(*args, **kwargs)

    checked_tensors = [args[0], *args[2:3]] if operator in INDEX_OPERATORS else tensors
    cpu_tensors = [tensor for tensor in checked_tensors if not isinstance(tensor, MockDeviceTensor) and tensor.dim()]
    if reads_device and cpu_tensors and operator not in COPY_OPERATORS:
        raise RuntimeError(f"{operator} got tensors on two devices")
    has_mask_index = operator in INDEX_OPERATORS and any(
        isinstance(index, MockDeviceTensor) and index.dtype == torch.bool for index in args[1]
    )
    if has_mask_index or not writes_device or operator.overloadpacket.__name__ in SYNCHRONIZING_OPERATORS:
        MockDeviceMode.sync_count += 1

    def unwrap_leaf(leaf):
        return (
            leaf.inner
            if isinstance(leaf, MockDeviceTensor)
            else torch.device("cpu")
            if leaf is target and target
            else leaf
        )

    result = operator(*tree_map(unwrap_leaf, args), **tree_map(unwrap_leaf, kwargs))
    if not writes_device:
        return result
    return return_and_correct_aliasing(operator, args, kwargs, tree_map_only(torch.Tensor, MockDeviceTensor, result))


@torch.library.impl("aten::empty_strided", "PrivateUse1")
def allocate_strided(size, stride, dtype=None, **kwargs):
    """Allocate for `torch.tensor(..., device=...)`, which bypasses the dispatch mode."""
    return MockDeviceTensor(torch.empty_strided(size, stride, dtype=dtype))


@torch.library.impl("aten::_copy_from", "PrivateUse1")
def copy_from_cpu(source, target, non_blocking=False):
    target.inner.copy_(source)
    return target
