"""From what a part looks like to where it goes."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge.outcome import SIZES, Decision, Doubt, Outcome, Part
from edge.station.rules import Rule, share_of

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
            values = {name: getattr(part, name) if name in SIZES else part.grades.get(name) for name in rule.tolerances}
            if missing := [name for name, value in values.items() if value is None]:
                what = "colour" if missing[0].endswith(share_of("")) else "size"
                return self.fail("unknown", f"its {what} could not be measured", part)
            if all(value is not None and rule.tolerances[name].holds(value) for name, value in values.items()):
                return Decision(rule.outlet, "sorted", seen=part)
        if len(sure) < len(named):
            return self.fail("unknown", "under min_confidence", part)
        return Decision(self.failsafe_outlet, "sorted", "out of tolerance" if named else "no rule matches", part)

    def outlets(self, label: str) -> list[int]:
        """Of the rules that a class can reach."""
        outlets = set()
        for rule in self.rules:
            if rule.label is None or label in rule.label:
                outlets.add(rule.outlet)
                if not (rule.tolerances or rule.min_confidence):
                    break
        return sorted(outlets)

    def fail(self, outcome: Outcome, reason: str, seen: Part | None = None) -> Decision:
        return Decision(self.failsafe_outlet, outcome, reason, seen)
