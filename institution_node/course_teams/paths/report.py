"""An analysis as a page, as a table, as JSON and in the terminal."""

from dataclasses import asdict
from typing import Any

import polars as pl

from institution_node.course_teams.paths import habits, tracing
from institution_node.course_teams.paths.analysis import Analysis
from institution_node.course_teams.paths.contrast import FALSE_DISCOVERY_RATE, Finding
from institution_node.course_teams.paths.diagram import diagrams
from institution_node.course_teams.paths.feedback import feedback, mirage
from institution_node.course_teams.small_groups import MIN_LEARNERS
from presentation.page import render
from presentation.terminal import print_table, say

_IN_TERMINAL = 12
_OUTCOMES = {
    "outcome": "drop out, as the outcomes record it",
    "inactivity": "do nothing for the next {} days, which counts here as dropping out",
}
_COLUMNS = {
    **dict.fromkeys(("level", "scope", "question", "kind", "habit", "verdict"), pl.String),
    **dict.fromkeys(("enrolments", "others"), pl.Int64),
    "dropout_rate": pl.Float64,
    "dropout_rate_is": pl.String,
    "others_rate": pl.Float64,
    "others_rate_is": pl.String,
    **dict.fromkeys(("effect", "effect_low", "effect_high", "p", "q"), pl.Float64),
}


def table(analysis: Analysis) -> pl.DataFrame:
    """A row for each test."""
    rows = [_row(finding) for section in analysis.sections for finding in section.findings]
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def _row(f: Finding) -> tuple[object, ...]:
    return (
        *(f.scope.level, f.scope.name, f.habit.question, f.habit.kind, str(f.habit), f.verdict),
        *(f.enrolments, f.others),
        *(f.rate.value, f.rate.bound, f.others_rate.value, f.others_rate.bound),
        *(f.effect, f.effect - f.margin, f.effect + f.margin, f.p, f.q),
    )


def facts(analysis: Analysis) -> dict[str, Any]:
    return {
        "label": str(analysis.label),
        "last_day": analysis.last_day,
        "activity_until_day": analysis.days,
        "enrolments": analysis.overall.enrolments,
        "paths": analysis.paths,
        "amounts": [*map(asdict, analysis.amounts)],
        "quartiles": analysis.quartiles,
        "limits": analysis.limits,
        "findings": table(analysis).to_dicts(),
        "feedback": [*map(asdict, feedback(analysis))],
    }


def page(analysis: Analysis) -> str:
    return render(
        "institution_node.course_teams.paths",
        "paths.html",
        analysis=analysis,
        basis=_basis(analysis),
        tests=sum(len(section.findings) for section in analysis.sections),
        feedback=feedback(analysis),
        mirage=mirage(analysis),
        diagrams=diagrams,
        papers_bands={f"{band} {name}" for name, band in habits.PAPERS_BANDS.items()},
        quick_seconds=habits.QUICK_SECONDS,
        gap_minutes=tracing.GAP_SECONDS // 60,
        min_learners=MIN_LEARNERS,
        false_discovery_rate=FALSE_DISCOVERY_RATE,
    )


def show(analysis: Analysis) -> None:
    for line in (_basis(analysis), *analysis.limits):
        say(line)
    if len(analysis.amounts) > 1:
        least, most = analysis.amounts[0].rate, analysis.amounts[-1].rate
        say(f"Dropout is {least} among the least active, and {most} among the most.")
    clear, tested = analysis.overall.clear, len(analysis.overall.findings)
    say(f"\nOver all courses, {len(clear)} of {tested} tests find a clear link at equal activity.")
    if clear:
        print_table(
            ("", "Habit", "Enrolments", "Dropout", "Others", "At equal activity", "q"),
            (
                (
                    *(
                        f.habit.question,
                        str(f.habit),
                        f.enrolments,
                        str(f.rate),
                        str(f.others_rate),
                    ),
                    *(f"{f.effect * 100:+.1f} ± {f.margin * 100:.1f} points", f"{f.q:.1g}"),
                )
                for f in clear[:_IN_TERMINAL]
            ),
        )
    if narrower := sum(len(section.clear) for section in analysis.sections[1:]):
        say(f"Clear links within a subject or a course: {narrower:,}.")
    if warning := mirage(analysis):
        say(warning)
    for advice in feedback(analysis):
        say(f"\n{advice.title}. {advice.evidence[0]} {advice.suggestion}")
    say("\nThese are associations, and do not show cause.")


def _basis(analysis: Analysis) -> str:
    overall, days = analysis.overall, " to ".join(map(str, sorted(set(analysis.days))))
    outcome = _OUTCOMES[analysis.label.kind].format(analysis.label.horizon)
    paths = f", with {analysis.paths:,} paths" if analysis.paths else ""
    return (
        f"{overall.enrolments:,} enrolments were active by day {days} of their course{paths}. "
        f"Of those, {overall.rate} went on to {outcome}."
    )
