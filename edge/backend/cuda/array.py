"""A contiguous array in a GPU's memory."""

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class DeviceArray:
    """Unlike PyCUDA's own, it can be sliced by a thread that does not hold the GPU."""

    ptr: int
    shape: tuple[int, ...]
    dtype: np.dtype
    allocation: object  # freed with the last array that lies in it

    def __getitem__(self, rows: slice) -> "DeviceArray":
        start, stop, _ = rows.indices(self.shape[0])
        skipped = start * math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, ptr=self.ptr + skipped, shape=(stop - start, *self.shape[1:]))

    def reshape(self, *shape: int) -> "DeviceArray":
        return replace(self, shape=shape)
