"""A device that keeps its numbers on the CPU, and is as strict as a real one. Importing it changes torch for good.

Like CUDA, it refuses an operation that mixes its tensors with the CPU's, or that has a CPU generator. Like MPS, it
has no float64. It has no generator of its own, and no storage, so a model on it cannot be saved whole.
"""

from functools import partial

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten = torch.ops.aten
# Indices may be on the CPU, as may the lengths of a packed sequence.
_INDEXED = aten.index.Tensor, aten.index_put.default, aten.index_put_.default, aten._index_put_impl_.default
_MAY_MIX = aten.copy_.default, aten._pack_padded_sequence.default
_FACTORIES = "empty.memory_format empty_strided arange arange.start arange.start_step eye eye.m linspace"


class _Backend(_DummyBackendModule):
    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)

    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]


_setup_privateuseone_for_python_backend("pretend", _Backend())
DEVICE = torch.device("pretend", 0)


class Remote(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, values):
        if values.dtype == torch.float64:
            raise TypeError("The device has no float64.")
        layout = values.shape, values.stride(), values.storage_offset()
        remote = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=DEVICE)
        remote.on_cpu = values
        return remote

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _compute(operation, *args, **kwargs or {})

    def __repr__(self):
        return f"Remote({self.on_cpu})"

    def __deepcopy__(self, memo):
        twin = Remote(self.on_cpu.clone())
        is_weight = isinstance(self, torch.nn.Parameter)
        return memo.setdefault(id(self), torch.nn.Parameter(twin, self.requires_grad) if is_weight else twin)

    def tolist(self):
        return self.on_cpu.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("A tensor on the device must be moved to the CPU before it becomes an array.")
        return self.on_cpu.numpy(force=True)


def _check_devices(operation, args, kwargs):
    if kwargs.get("generator") is not None:
        raise RuntimeError(f"{operation} got a generator of the CPU for a tensor on the device.")
    for value in (
        () if operation in _MAY_MIX else tree_leaves((args[0], args[2:]) if operation in _INDEXED else (args, kwargs))
    ):
        if isinstance(value, torch.Tensor) and not isinstance(value, Remote):
            is_written = operation._schema.is_mutable and value is args[0]
            if value.ndim or is_written:  # a scalar of the CPU may be read
                raise RuntimeError(f"{operation} got tensors on two devices.")


def _compute(operation, *args, **kwargs):
    _check_devices(operation, args, kwargs)
    local = tree_map_only(Remote, lambda remote: remote.on_cpu, (args, kwargs))
    local_args, local_kwargs = tree_map_only(torch.device, lambda _: torch.device("cpu"), local)
    result = operation(*local_args, **local_kwargs)
    if operation is aten.copy_.default:
        return args[0]
    if operation is aten._pack_padded_sequence.default:
        return Remote(result[0]), result[1]
    if kwargs.get("device") == torch.device("cpu"):
        return result
    result = tree_map_only(torch.Tensor, Remote, result)
    has_input = any(isinstance(value, Remote) for value in tree_leaves(args))
    return return_and_correct_aliasing(operation, args, kwargs, result) if has_input else result


def _copy(source, destination, non_blocking=False):
    getattr(destination, "on_cpu", destination).copy_(getattr(source, "on_cpu", source))
    return destination


def _lstm_cell(from_input, from_hidden, cell, input_bias=None, hidden_bias=None):
    gates = from_input + from_hidden if input_bias is None else from_input + from_hidden + input_bias + hidden_bias
    admit, keep, candidate, show = gates.chunk(4, 1)
    cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
    return show.sigmoid() * cell.tanh(), cell, cell.detach()


_kernels = torch.library.Library("aten", "IMPL")
for _name in _FACTORIES.split():
    _packet, _overload = (*_name.split("."), "default")[:2]
    _kernels.impl(_name, partial(_compute, getattr(getattr(aten, _packet), _overload)), "PrivateUse1")
_kernels.impl("_copy_from", _copy, "PrivateUse1")
_kernels.impl("_thnn_fused_lstm_cell", _lstm_cell, "AutogradPrivateUse1")
torch.__future__.set_swap_module_params_on_conversion(True)  # or moving a model would untie its weights
torch.accelerator.empty_cache = lambda: None
