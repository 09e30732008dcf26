"""DPM-MTS's decision feedback, filled in from the findings and worded as association.

The paper asks for two things: guiding learners towards good sequences of study, with early
warning on bad ones, and timely ways for them to talk. P1 adds a test of the content itself.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from institution_node.course_teams.paths.analysis import Analysis
from institution_node.course_teams.paths.contrast import Finding

_MOST = 3


@dataclass(frozen=True)
class Advice:
    title: str
    evidence: list[str]
    suggestion: str


def _is_talk(finding: Finding) -> bool:
    return "discussion" in finding.habit.parts


def _is_study(finding: Finding) -> bool:
    return finding.habit.kind != "bands" and not _is_talk(finding)


_TOPICS: tuple[tuple[str, Callable[[Finding], bool], str], ...] = (
    (
        "Guide new learners along what goes with staying",
        lambda f: _is_study(f) and f.verdict == "positive",
        "Ask new learners what they already know, and suggest this way of working in the first "
        "weeks, for example by linking each step to the next.",
    ),
    (
        "Check in early on what goes with leaving",
        lambda f: _is_study(f) and f.verdict == "negative",
        "Treat this as a reason to ask whether the learner has found what they need, and look at "
        "whether these pages lead on to anything else.",
    ),
    (
        "Look at how the content holds attention",
        lambda f: f.habit.kind == "bands",
        "Review the pages that learners meet first: their level, their length, and whether each "
        "ends with a clear next step.",
    ),
    (
        "Open a conversation early",
        lambda f: _is_talk(f) and f.verdict == "positive",
        "Invite every learner to a forum or a question session in the first weeks, and ask there "
        "what they need.",
    ),
    (
        "See whether the forum answers those who turn to it",
        lambda f: _is_talk(f) and f.verdict == "negative",
        "They may be stuck. Look at how soon questions are answered, and whether answers lead "
        "back to the content.",
    ),
)


def feedback(analysis: Analysis) -> list[Advice]:
    """Only topics with evidence. Each habit is quoted once, from the widest scope that shows it."""
    clear = [finding for section in analysis.sections for finding in section.clear]
    levels = ["overall", "subject", "course"]
    clear.sort(key=lambda f: (levels.index(f.scope.level), f.p))
    advice = []
    for title, belongs, suggestion in _TOPICS:
        chosen: dict[object, Finding] = {}
        for finding in filter(belongs, clear):
            chosen.setdefault(finding.habit, finding)
        if chosen:
            advice.append(Advice(title, [*map(_sentence, [*chosen.values()][:_MOST])], suggestion))
    return advice


def mirage(analysis: Analysis) -> str | None:
    """The habit that would most mislead someone who compared plain rates of dropout."""

    def apparent(f: Finding) -> float:
        """The plain difference, in units that grow with the size of the groups."""
        gap = abs(f.rate.value - f.others_rate.value)
        return gap * math.sqrt(f.enrolments * f.others / (f.enrolments + f.others))

    unclear = [f for f in analysis.overall.findings if f.verdict == "unclear"]
    f = max(unclear, key=apparent, default=None)
    if f is None or abs(f.rate.value - f.others_rate.value) < abs(f.effect) + 2 * f.margin:
        return None
    return (
        f"Plain rates would mislead: {f.rate} of those who {f.habit.deed} dropped out, against "
        f"{f.others_rate} of the others. Among equally active classmates the gap is "
        f"{_points(f.effect)}, which could be chance."
    )


def _points(effect: float) -> str:
    return f"{abs(effect) * 100:.1f} points"


def _sentence(finding: Finding) -> str:
    where = "" if finding.scope.level == "overall" else f" in {finding.scope.name}"
    return (
        f"Learners{where} who {finding.habit.deed} dropped out {_points(finding.effect)} "
        f"{'less' if finding.effect < 0 else 'more'} often than equally active classmates."
    )
