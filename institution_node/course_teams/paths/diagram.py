"""The layout of a diagram for each of P2 to P6: a first step, and the routes on from it."""

from collections.abc import Sequence
from dataclasses import dataclass

from institution_node.course_teams.paths.contrast import Finding
from institution_node.course_teams.paths.tracing import DEPTH, STEPS

_ROW = 30


@dataclass(frozen=True)
class Diagram:
    """`first` is the first step's own finding, if it could be tested. `branches` have their y."""

    question: str
    step: str
    first: Finding | None
    branches: list[tuple[int, Finding]]
    height: int

    @property
    def is_clear(self) -> bool:
        findings = (self.first, *(finding for _, finding in self.branches))
        return any(finding and finding.verdict != "unclear" for finding in findings)


def diagrams(findings: Sequence[Finding]) -> list[Diagram]:
    """Third steps are many, so only the clear ones are drawn."""
    drawn = []
    for step in STEPS:
        family = [f for f in findings if f.habit.kind == "route" and f.habit.parts[0] == step]
        first = next((f for f in family if f.habit.is_single), None)
        shown = [
            f
            for f in family
            if f is not first and (len(f.habit.parts) < DEPTH or f.verdict != "unclear")
        ]
        if first or shown:
            height = _ROW * max(len(shown), 2)
            top = (height - _ROW * (len(shown) - 1)) // 2
            branches = [(top + _ROW * n, finding) for n, finding in enumerate(shown)]
            drawn.append(Diagram(str(family[0].habit.question), step, first, branches, height))
    return drawn
