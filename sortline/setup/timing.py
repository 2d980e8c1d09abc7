"""Time one call."""

import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def measure(
    call: Callable[[Any], object], inputs: Sequence[Any], seconds: float = 2.0, pause_s: float = 0.0
) -> dict[str, float]:
    """Milliseconds a call, by the wall clock, over the inputs in turn and after a warm-up."""
    for item in inputs[:3]:
        call(item)
    times, end = [], time.monotonic() + seconds
    for item in itertools.cycle(inputs):
        if pause_s:
            time.sleep(pause_s)
        start = time.perf_counter()
        call(item)
        times.append(1000 * (time.perf_counter() - start))
        if time.monotonic() > end:
            break
    return {"p50": float(np.median(times)), "p99": float(np.quantile(times, 0.99)), "calls": len(times)}
