"""The colour space in which images are denoised."""

import numpy as np

from edge.frame import Array

# RGB to brightness and two colour differences. The rows are orthonormal, so noise keeps its size, while
# nearly all of the detail gathers in the first plane.
OPPONENT = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])


def floats(values: Array) -> tuple[float, ...]:
    """A small matrix or a filter, as primitives take it."""
    return tuple(np.asarray(values, np.float32).ravel())
