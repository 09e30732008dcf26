"""The habits that are set against dropout, and which enrolments have each."""

from dataclasses import dataclass
from itertools import combinations, permutations, product
from typing import Literal

import numpy as np
import polars as pl

from institution_node.arrays import Bools, Ints
from institution_node.course_teams.paths.tracing import DEPTH, NO_STEP, STEPS, Paths

QUICK_SECONDS = 300
END = "end"
# DPM-MTS calls these CC_Frequency, AC_Duration and CT_Probability, and ties these bands to dropout.
PAPERS_BANDS = {"quick closes": "high", "duration": "low", "transition probability": "low"}

_NOUNS = dict(
    zip(STEPS, ("the wiki", "videos", "navigation", "problems", "discussions"), strict=True)
)
_WORDING = {"any": "used {} at all", "much": "favoured {}", "same day": "used {} on the same day"}


@dataclass(frozen=True)
class Habit:
    """Something that an enrolment does or does not do.

    Attributes:
        parts: For a route, its steps after the access, and `END` if nothing else follows them.
            For bands, the like of `low duration`. Otherwise, kinds of activity.
    """

    kind: Literal["route", "bands", "any", "much", "same day"]
    parts: tuple[str, ...]

    @property
    def question(self) -> str | None:
        """Which of the paper's six it belongs to."""
        if self.kind == "route" and self.parts[0] != END:
            return f"P{STEPS.index(self.parts[0]) + 2}"
        return "P1" if self.kind in ("route", "bands") else None

    @property
    def is_single(self) -> bool:
        return len(self.parts) == 1

    def __str__(self) -> str:
        if self.kind == "route":
            return " → ".join(("access", *self.parts))
        if self.kind == "bands":
            return " and ".join(self.parts)
        return _WORDING[self.kind].format(" and ".join(_NOUNS[part] for part in self.parts))

    @property
    def deed(self) -> str:
        """What follows "learners who"."""
        return {"route": "took the route ", "bands": "had "}.get(self.kind, "") + str(self)


@dataclass(frozen=True)
class Habits:
    """Masks over the enrolments: those that could have these habits, and those that have each."""

    among: Bools
    held: dict[Habit, Bools]


def routes(paths: Paths, enrolments: int) -> Habits:
    """An enrolment takes a route if any of its paths begins that way."""
    taken = np.zeros((*[NO_STEP + 1] * DEPTH, enrolments), bool)
    taken[*paths.steps.T, paths.enrolment] = True
    numbers, names = range(len(STEPS)), (*STEPS, END)
    openings = [steps for n in range(DEPTH) for steps in permutations(numbers, n + 1)]
    dead_ends = [(NO_STEP,), *((step, NO_STEP) for step in numbers)]
    held = {
        Habit("route", tuple(names[n] for n in steps)): taken[steps].reshape(-1, enrolments).any(0)
        for steps in sorted(openings + dead_ends)
    }
    return Habits(_marked(paths.enrolment, enrolments), held)


def indicators(paths: Paths) -> pl.DataFrame:
    """Give P1's indicators for each `enrolment` with a closed path. With no closes, only one."""
    table = pl.DataFrame(
        {name: getattr(paths, name) for name in ("enrolment", "seconds", "moved_on")}
    )
    if not paths.closed.any():
        return table.group_by("enrolment").agg(duration=pl.median("seconds"))
    seconds = pl.col("seconds")
    values = (seconds <= QUICK_SECONDS).sum(), seconds.median(), pl.mean("moved_on")
    named = dict(zip(PAPERS_BANDS, values, strict=True))
    return table.filter(paths.closed).group_by("enrolment").agg(**named)


def quartiles(values: pl.Series) -> tuple[float, float]:
    lower, upper = np.quantile(values.to_numpy(), (0.25, 0.75))
    return float(lower), float(upper)


def bands(table: pl.DataFrame, enrolments: int) -> Habits:
    """Each indicator's three bands, and every pair and triple of the outer ones."""
    rows, names = table["enrolment"].to_numpy(), table.columns[1:]
    single = {
        f"{band} {name}": _marked(rows[members], enrolments)
        for name in names
        for band, members in _banded(table[name]).items()
    }
    held = {Habit("bands", (part,)): members for part, members in single.items()}
    for chosen in (*combinations(names, 2), *combinations(names, 3)):
        for parts in product(*((f"low {name}", f"high {name}") for name in chosen)):
            held[Habit("bands", parts)] = np.logical_and.reduce([single[part] for part in parts])
    return Habits(_marked(rows, enrolments), held)


def _banded(column: pl.Series) -> dict[str, Bools]:
    """Low is below the lower quartile, or on it where nothing lies below. High is the like."""
    values, (lower, upper) = column.to_numpy(), quartiles(column)
    low, high = values < lower, values > upper
    if lower < upper:
        low, high = low | (values == values.min()), high | (values == values.max())
    return {"low": low, "moderate": ~low & ~high, "high": high}


def mix(counts: pl.DataFrame, course: Ints, *, pairs: bool) -> Habits:
    """What daily counts can tell. `much` is a share above the course's upper quartile."""
    count = pl.col("count").cast(pl.Int64)
    days = counts.group_by("enrolment", "date").agg(
        *((count * (pl.col("action") == step)).sum().alias(step) for step in STEPS), all=count.sum()
    )
    tests = {}
    for step in STEPS:
        share = pl.col(step) / pl.col("all")
        tests[Habit("any", (step,))] = share > 0
        tests[Habit("much", (step,))] = share > share.quantile(0.75, "linear").over("course")
    together = {
        Habit("same day", (a, b)): ((pl.col(a) > 0) & (pl.col(b) > 0)).alias(f"{a} {b}")
        for a, b in combinations(STEPS, 2)
        if pairs
    }
    tests |= {habit: pl.col(" ".join(habit.parts)) > 0 for habit in together}
    totals = days.drop("date").with_columns(*together.values()).group_by("enrolment").sum()
    rows = totals["enrolment"].to_numpy()
    totals = totals.with_columns(course=course[rows])
    held = {
        habit: _marked(rows[totals.select(test).to_series().to_numpy()], len(course))
        for habit, test in tests.items()
    }
    for step in STEPS:  # where few use a kind at all, any share of it is large
        if np.array_equal(held[Habit("any", (step,))], held[Habit("much", (step,))]):
            del held[Habit("much", (step,))]
    return Habits(_marked(rows, len(course)), held)


def _marked(rows: Ints, size: int) -> Bools:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask
