"""From what a part looks like to where it goes."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge.outcome import Decision, Doubt, Outcome, Part
from edge.station.rules import Rule

_OUTCOMES: dict[Doubt, Outcome] = {"no part found": "lost", "too few views": "lost", "not a number": "error"}


@dataclass(frozen=True)
class Rules:
    rules: Sequence[Rule]
    failsafe_outlet: int

    def decide(self, part: Part) -> Decision:
        if part.reason:
            return self.fail(_OUTCOMES.get(part.reason, "unknown"), part.reason, part)
        named = [rule for rule in self.rules if rule.label is None or part.label in rule.label]
        sure = [rule for rule in named if part.confidence >= rule.min_confidence]
        for rule in sure:
            sizes = [(getattr(part, size), limits) for size, limits in rule.tolerances.items()]
            if any(mm is None for mm, _ in sizes):
                return self.fail("unknown", "its size could not be measured", part)
            if all(least <= mm <= most for mm, (least, most) in sizes):
                return Decision(rule.outlet, "sorted", seen=part)
        if len(sure) < len(named):
            return self.fail("unknown", "under min_confidence", part)
        return Decision(self.failsafe_outlet, "sorted", "out of tolerance" if named else "no rule matches", part)

    def fail(self, outcome: Outcome, reason: str, seen: Part | None = None) -> Decision:
        return Decision(self.failsafe_outlet, outcome, reason, seen)
