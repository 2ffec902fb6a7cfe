"""Multiplies two matrices. First: pip install 'tensor-core-native[cpu]'"""

from ctypes import POINTER, c_char_p, c_float, c_size_t, c_void_p

import tensor_core_native

core = tensor_core_native.load()
core.tc_tensor_new.restype = core.tc_op_run.restype = c_void_p
core.tc_tensor_data.restype = POINTER(c_float)
core.tc_last_error.restype = c_char_p


def matrix(rows: int, columns: int, *values: float) -> c_void_p:
    return c_void_p(core.tc_tensor_new((c_size_t * 2)(rows, columns), c_size_t(2), (c_float * len(values))(*values)))


a = matrix(2, 3, 1, 2, 3, 4, 5, 6)
b = matrix(3, 2, 7, 8, 9, 10, 11, 12)
product = c_void_p(core.tc_op_run(b"matmul", (c_void_p * 2)(a, b), c_size_t(2)))
if not product:
    raise SystemExit(core.tc_last_error().decode())
print(tensor_core_native.variant(), core.tc_tensor_data(product)[:4])
for tensor in (a, b, product):
    core.tc_tensor_free(tensor)
