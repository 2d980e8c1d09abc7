"""Which detection is which track. Both come as rows of along, across, length and width."""

import numpy as np

from edge.frame import Array
from edge.jit import inlined, kernel

EDGE = 1e-3  # a box that comes this near to the frame's edge is cut by it
_BINS, _BACKWARD, _FORWARD = 200, 0.25, 0.55  # the belt's travel between two frames is looked for within these


@inlined
def _travel(track: Array, seen: Array) -> float:
    """The centre of a part that is entering or leaving moves at half its speed, so take the end that shows."""
    entering = min(track[0] - track[2] / 2, seen[0] - seen[2] / 2) < EDGE
    leaving = max(track[0] + track[2] / 2, seen[0] + seen[2] / 2) > 1 - EDGE
    return float(seen[0] - track[0] + (int(entering) - int(leaving)) * (seen[2] - track[2]) / 2)


@inlined
def _vote(tracks: Array, seen: Array, expected: float) -> float:
    """Each pair that could be one part votes for its travel. Of equals, the nearest to the last speed wins."""
    votes, sums, step = np.zeros(_BINS), np.zeros(_BINS), (_BACKWARD + _FORWARD) / _BINS
    for track in tracks:
        for each in seen:
            aside = abs(each[1] - track[1]) / (0.5 * max(track[3], each[3]) + 0.01)
            travel = _travel(track, each)
            if aside >= 1 or not track[4] or not -_BACKWARD < travel < _FORWARD:
                continue
            weight = track[4] * (1 - aside) * min(track[3], each[3]) / max(track[3], each[3])
            at, reach = (travel + _BACKWARD) / step, 1.5 + 0.15 * min(track[2], each[2]) / step
            for slot in range(max(0, int(at - reach)), min(_BINS, int(at + reach) + 1)):
                share = weight * max(0.0, 1 - abs(slot - at) / reach)
                votes[slot], sums[slot] = votes[slot] + share, sums[slot] + share * travel
    best, shift = 0.0, expected
    for slot in range(_BINS):
        if votes[slot] > 0:
            travel = sums[slot] / votes[slot]
            score = votes[slot] / (1 + min(abs(travel - expected), abs(travel) + 0.05) / 0.1)
            if travel < -0.01 and expected >= 0:  # evenly spaced parts also seem to go backwards
                score *= 0.5 if expected else 0.15
            if score > best:
                best, shift = score, travel
    return shift


@kernel
def match(tracks: Array, seen: Array, expected: float) -> tuple[float, Array, Array]:
    """The belt's travel, each track's detection or -1, and its own travel. A track's fifth column is its vote."""
    shift = _vote(tracks, seen, expected)
    owners, travels = np.full(len(tracks), -1), np.zeros(len(tracks))
    costs = np.full((len(tracks), len(seen)), np.inf)
    for row, track in enumerate(tracks):
        for column, each in enumerate(seen):
            aside = abs(each[1] - track[1]) / (0.55 * max(track[3], each[3]) + 0.005)
            if aside < 1:
                ahead = abs(_travel(track, each) - shift)
                ahead /= 0.55 * max(track[2], each[2]) + 0.005 + 0.25 * abs(shift)
                if ahead**2 + aside**2 < 1:
                    costs[row, column] = ahead**2 + aside**2 + (0.0 if track[4] else 0.1)
    flat = costs.reshape(-1)
    near, taken = np.flatnonzero(flat < np.inf), np.zeros(len(seen), np.bool_)
    for pair in near[np.argsort(flat[near])]:
        row, column = pair // len(seen), pair % len(seen)
        if owners[row] < 0 and not taken[column]:
            owners[row], taken[column], travels[row] = column, True, _travel(tracks[row], seen[column])
    return shift, owners, travels
