"""Tensors on whichever backend of tensor-core is installed."""

from __future__ import annotations

import math
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_float, c_size_t, c_void_p

import tensor_core_native

_core = tensor_core_native.load()
for _name, _result, _parameters in [
    ("tc_tensor_new", c_void_p, (c_void_p, c_size_t, c_void_p)),
    ("tc_tensor_free", None, (c_void_p,)),
    ("tc_tensor_rank", c_size_t, (c_void_p,)),
    ("tc_tensor_shape", POINTER(c_size_t), (c_void_p,)),
    ("tc_tensor_data", POINTER(c_float), (c_void_p,)),
    ("tc_op_run", c_void_p, (c_char_p, c_void_p, c_size_t)),
    ("tc_last_error", c_char_p, ()),
]:
    getattr(_core, _name).restype = _result
    getattr(_core, _name).argtypes = _parameters


def _checked(handle: int | None) -> int:
    if handle is None:
        raise ValueError(_core.tc_last_error().decode())
    return handle


class Tensor:
    """Floats in row-major order."""

    _handle: int | None = None

    def __init__(self, shape: Sequence[int], values: Sequence[float]) -> None:
        if len(values) != math.prod(shape) or min(shape, default=0) < 0:
            raise ValueError(f"{len(values)} values do not fill the shape {list(shape)}")
        lengths, data = (c_size_t * len(shape))(*shape), (c_float * len(values))(*values)
        self._handle = _checked(_core.tc_tensor_new(lengths, len(shape), data))

    def __del__(self) -> None:
        _core.tc_tensor_free(self._handle)

    @property
    def shape(self) -> list[int]:
        return list(_core.tc_tensor_shape(self._handle)[: _core.tc_tensor_rank(self._handle)])

    @property
    def values(self) -> list[float]:
        return list(_core.tc_tensor_data(self._handle)[: math.prod(self.shape)])

    def apply(self, op: str, *others: Tensor) -> Tensor:
        """Runs any op, such as "relu", on this tensor and the others."""
        handles = [tensor._handle for tensor in (self, *others)]
        result = Tensor.__new__(Tensor)
        result._handle = _checked(_core.tc_op_run(op.encode(), (c_void_p * len(handles))(*handles), len(handles)))
        return result

    def __add__(self, other: Tensor) -> Tensor:
        return self.apply("add", other)

    def __mul__(self, other: Tensor) -> Tensor:
        return self.apply("mul", other)

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.apply("matmul", other)

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {self.values})"
