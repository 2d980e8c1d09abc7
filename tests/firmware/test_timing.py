import numpy as np
import pytest

from tests.firmware.timing import CASES, measure


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_every_edge_is_within_a_count_or_a_millisecond_of_its_target(case):
    late_ms, late_counts, longest_turn_us, spare_stack = measure(case, 50)
    near = np.abs(late_ms) <= 1
    assert len(near) == 100
    assert np.all(near | (np.abs(late_counts) <= 1) if case.counts_per_mm else near)
    assert longest_turn_us < 600
    assert spare_stack > 64
