"""The geometry of a line chart of one value in each round, for a template to draw as SVG."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

LEFT, RIGHT, TOP, BOTTOM = 52, 780, 10, 150

_MOST_POINTS = 250
_WIDEST_LINEAR_RATIO = 50  # beyond it, one missed deadline would flatten every other round


@dataclass(frozen=True)
class Chart:
    line: str  # the mean of each span of rounds
    band: str  # from the least to the most in each span
    across: list[tuple[float, str]]  # ticks, as position and label
    up: list[tuple[float, str]]
    span: int
    logarithmic: bool


def chart(values: Sequence[float]) -> Chart:
    """`values` are those of rounds 1, 2 and so on. None is negative."""
    least, most = min(values), max(values) or 1
    logarithmic = least > 0 and most / least > _WIDEST_LINEAR_RATIO
    scale = math.log10 if logarithmic else float
    if logarithmic:
        ticks = [10.0**n for n in range(math.floor(scale(least)), math.ceil(scale(most)) + 1)]
    else:
        step = _step(most / 4, whole=isinstance(least, int))
        ticks = [step * n for n in range(math.ceil(most / step) + 1)]
    low, high = scale(ticks[0]), scale(ticks[-1])

    def x(number: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (number - 0.5) / len(values), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (scale(value) - low) / (high - low), 1)

    span = math.ceil(len(values) / _MOST_POINTS)
    parts = {start: values[start : start + span] for start in range(0, len(values), span)}
    spans = [(x(start + (len(part) + 1) / 2), part) for start, part in parts.items()]
    line = [f"{at},{y(statistics.fmean(part))}" for at, part in spans]
    band = [f"{at},{y(max(part))}" for at, part in spans]
    band += [f"{at},{y(min(part))}" for at, part in reversed(spans)]
    every = int(_step(len(values) / 10, whole=True))
    return Chart(
        " ".join(line[:1] + line),  # the first point twice, so that a lone one is drawn
        " ".join(band),
        [(x(number), f"{number:,}") for number in range(every, len(values) + 1, every)],
        [(y(tick), f"{tick:g}") for tick in ticks],
        span,
        logarithmic,
    )


def _step(least: float, *, whole: bool) -> float:
    """The smallest of 1, 2 or 5 times a power of ten that reaches `least`."""
    least = max(least, 1) if whole else least
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
