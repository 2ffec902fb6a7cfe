"""gdb pretty-printer for tensor-core's tensors: `source` this file in gdb.

It reads a tensor's memory by position, because a C frame knows `tc_tensor` only by name and
a shipped library has no types at all. The layouts are those of `Shape`, `Tensor` and `Buffer`
in `src/`, and of the block behind a Rust `Arc`.
"""

from __future__ import annotations

import math
import struct

import gdb  # type: ignore[import-untyped, import-not-found, unused-ignore]

MAX_RANK = 8
MAX_VALUES = 32
DEVICES = {0: "cpu", 1: "gpu"}

# rank, the axes' lengths, the address of the shared block
TENSOR = struct.Struct(f"=Q{MAX_RANK}QQ")
# strong count, weak count, the address of the data, device
SHARED_BLOCK = struct.Struct("=QQQi")

TYPE_NAMES = ("tensor_core::tensor::Tensor", "tc_tensor")


def read(address: int, size: int) -> bytes:
    """Return bytes of the program's memory."""
    return bytes(gdb.selected_inferior().read_memory(address, size))


def host_values(address: int, count: int) -> str:
    """List the first values of a host buffer."""
    shown = min(count, MAX_VALUES)
    numbers = struct.unpack(f"={shown}f", read(address, 4 * shown)) if shown else ()
    words = [f"{number:.7g}" for number in numbers]
    if count > shown:
        words.append(f"... {count - shown} more")
    return f"[{', '.join(words)}]"


def describe(address: int) -> str:
    """Describe the tensor at an address in one line."""
    rank, *lengths, shared_block = TENSOR.unpack(read(address, TENSOR.size))
    refs, _, data, device = SHARED_BLOCK.unpack(read(shared_block, SHARED_BLOCK.size))
    if rank > MAX_RANK or device not in DEVICES or refs == 0:
        return f"<no live tensor at {address:#x}>"
    shape = lengths[:rank]
    on_host = DEVICES[device] == "cpu"
    values = host_values(data, math.prod(shape)) if on_host else "<on the GPU>"
    place = f"device={DEVICES[device]}, refs={refs}, buffer={data:#x}"
    return f"Tensor(shape={shape}, {place}, values={values})"


class TensorPrinter:
    """Prints the tensor at an address."""

    def __init__(self, address: int) -> None:
        """Remember where the tensor is."""
        self._address = address

    def to_string(self) -> str:
        """Describe it, even if the variable is not yet initialised."""
        try:
            return describe(self._address)
        except (gdb.MemoryError, OverflowError):
            return f"<no live tensor at {self._address:#x}>"


def is_tensor(candidate: gdb.Type) -> bool:
    """Tell whether a type is the Rust tensor or its C name."""
    return candidate.strip_typedefs().unqualified().name in TYPE_NAMES


def lookup(value: gdb.Value) -> TensorPrinter | None:
    """Take a tensor, or a reference or pointer to one. Leave null pointers to gdb."""
    kind = value.type.strip_typedefs()
    if is_tensor(kind):
        pointer = value.address
    elif kind.code == gdb.TYPE_CODE_PTR and is_tensor(kind.target()):
        pointer = value
    else:
        return None
    if pointer is None or pointer.is_optimized_out:
        return None
    try:
        address = int(pointer)
    except gdb.error:
        # An optimised frame can hold a reference that has no address.
        return None
    return TensorPrinter(address) if address else None


gdb.pretty_printers.append(lookup)
