"""A primitive's arguments as the C values that its kernel takes. See kernels/common.cuh."""

import math
import struct
from typing import Any

import numpy as np

MAX_FLOATS = 20


def pack(arguments: tuple[Any, ...]) -> bytes:
    """One after another, each aligned as C aligns it."""
    layout, values = "@", []
    for argument in arguments:
        if isinstance(argument, int | float):
            layout += "f" if isinstance(argument, float) else "i"
            values.append(argument)
        elif isinstance(argument, tuple):
            layout += f"i{MAX_FLOATS}f"
            values += [len(argument), *argument, *[0] * (MAX_FLOATS - len(argument))]
        else:
            shape = (1, *argument.shape)
            # Pinned host memory has the same address on the device.
            address = argument.ctypes.data if isinstance(argument, np.ndarray) else argument.ptr
            layout += "Q4i"
            values += [address, math.prod(shape[:-2]), *shape[-2:], argument.dtype.itemsize]
    return struct.pack(layout, *values)
