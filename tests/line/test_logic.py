import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.controller import Announced, Settled
from edge.line.ledger import Entry, Ledger
from edge.line.pairing import Pairing
from edge.line.rules import Rules
from edge.line.tally import Tally
from edge.outcome import Decision, Part
from edge.station import Rule

MS = 1_000_000
LOST = Decision(0, "lost")
RULES = Rules([Rule(label="good", min_confidence=0.9, outlet=1), Rule(label=["crack", "dirty"], outlet=2)], 5)


@pytest.mark.parametrize(
    ("label", "confidence", "reason", "outlet", "outcome"),
    [
        ("good", 0.9, None, 1, "sorted"),
        ("good", 0.89, None, 5, "unknown"),
        ("dirty", 0.4, None, 2, "sorted"),
        ("leaker", 1, None, 5, "sorted"),
        ("crack", 0, "unlike anything taught", 5, "unknown"),
        ("crack", 0, "several parts", 5, "unknown"),
        (None, 0, "no part found", 5, "lost"),
        (None, 0, "not a number", 5, "error"),
    ],
)
def test_rules(label, confidence, reason, outlet, outcome):
    decision = RULES.decide(Part(label, confidence, None, reason))
    assert (decision.outlet, decision.outcome) == (outlet, outcome)


def test_the_first_matching_rule_wins_and_no_rule_takes_an_unknown_part():
    rules = Rules([Rule(label="good", min_confidence=0.9, outlet=1), Rule(outlet=2)], 0)
    parts = [Part("good", 0.95, None), Part("good", 0.6, None), Part("good", 0, None, "several parts")]
    assert [rules.decide(part).outlet for part in parts] == [1, 2, 0]


@given(st.lists(st.tuples(st.sampled_from(["detect", "decide", "settle", "late"]), st.integers(10, 20))))
def test_every_detected_part_gets_one_outcome_and_is_sorted_only_as_decided(steps):
    entries, decided = [], set()
    ledger = Ledger(10, 0, entries.append)
    for step, part in steps:
        if step == "detect":
            ledger.detect(0)
        elif step == "decide":
            ledger.decide(part, Decision(1, "sorted"), 0)
            decided.add(part)
        else:
            ledger.settle(Settled(part, int(step == "settle"), late=step == "late"))
    ledger.abandon("the end")
    assert sorted(entry.part for entry in entries) == list(range(10, 10 + ledger.detected))
    for entry in entries:
        assert entry.decision.outcome != "sorted" or (entry.part in decided and entry.decision.outlet == 1)


@given(
    st.lists(st.tuples(st.integers(8, 120), st.integers(1, 40), st.sampled_from([0, 1, 1, 1, 2])), max_size=30),
    st.lists(st.sampled_from([1, 1, 1, 5, 200]), min_size=1),
)
def test_a_wired_frame_never_goes_to_the_wrong_part(parts, pauses):
    """Any spacing and delay, triggers missed, and a loop that stalls."""
    announcements, frames, at_ms = [], [], 0
    for part, (gap_ms, delay_ms, count) in enumerate(parts):
        at_ms += gap_ms
        announcements.append(Announced(part, at_ms * MS))
        frames += [(at_ms + delay_ms, Decision(part, "sorted"))] * min(count, 1)
    frames.sort(key=lambda frame: frame[0])
    pairing, answers, now_ms, turn = Pairing(50 * MS, LOST), [], 0, 0
    while now_ms < at_ms + 500:
        drained_ms, now_ms, turn = now_ms, now_ms + pauses[turn % len(pauses)], turn + 1
        while frames and frames[0][0] <= now_ms:
            pairing.add(frames.pop(0)[1], drained_ms * MS, now_ms * MS)
        while announcements and announcements[0].at_ns <= now_ms * MS:
            pairing.announce(announcements.pop(0))
        answers += pairing.take(now_ms * MS)
    assert sorted(part for part, _ in answers) == list(range(len(parts)))
    assert all(decision is LOST or decision.outlet == part for part, decision in answers)


def test_a_missed_trigger_costs_that_part_alone():
    pairing, answers = Pairing(50 * MS, LOST), []
    for part in range(5):
        pairing.announce(Announced(part, part * 70 * MS))
        if part != 2:
            pairing.add(Decision(1, "sorted"), (part * 70 + 9) * MS, (part * 70 + 10) * MS)
        answers += pairing.take((part * 70 + 11) * MS) + pairing.take((part * 70 + 60) * MS)
    assert [decision.outcome for _, decision in answers] == ["sorted", "sorted", "lost", "sorted", "sorted"]


def test_the_tally_gives_percentiles():
    tally = Tally()
    for ms in range(1, 201):
        tally.add(Entry(ms, 0, Decision(ms % 2, "sorted"), ms * MS))
    assert tally.summary()["latency_ms"] == {"p50": 100, "p99": 198}
    assert tally.summary()["outlets"] == {"0": 100, "1": 100}
