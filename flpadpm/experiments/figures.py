"""The experiments' figures."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.metrics import roc_curve

from flpadpm.experiments.cell import Outcome
from institution_node.course_teams.patterns.tsne import COLOURS

_MARKERS = "o^sDPv"


def roc_curves(outcomes: Mapping[str, Sequence[Outcome]]) -> Figure:
    """Each curve is the mean over the folds."""
    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes, rates = figure.subplots(), np.linspace(0, 1, 401)
    axes.set_prop_cycle(color=COLOURS * 2, linestyle=["-"] * 7 + ["--"] * 7)
    for name, folds in outcomes.items():
        curves = [np.interp(rates, *roc_curve(one["labels"], one["risks"])[:2]) for one in folds]
        axes.plot(rates, np.mean(curves, 0), label=name, linewidth=1.2)
    axes.plot([0, 1], [0, 1], ":", color="#999999")
    axes.set(xlabel="False positive rate", ylabel="True positive rate", xlim=(0, 1), ylim=(0, 1))
    axes.legend(loc="lower right", frameon=False)
    return figure


def sweep(setting: str, areas: Mapping[float, float]) -> Figure:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([f"{value:g}" for value in areas], list(areas.values()), "o-", color=COLOURS[0])
    axes.set(xlabel=setting, ylabel="Validation AUC")
    return figure


def maps(
    points: Mapping[str, NDArray[np.float64]], courses: NDArray[np.float64], names: Sequence[str]
) -> Figure:
    """A panel for each map of the same learners. `courses` has each one's place in `names`."""
    columns = min(len(points), 4)
    rows = math.ceil(len(points) / columns)
    figure = Figure(figsize=(max(10, 3 * columns), 3.2 * rows + 0.9), layout="constrained")
    for number, (title, placed) in enumerate(points.items(), 1):
        axes = figure.add_subplot(rows, columns, number, title=title, xticks=[], yticks=[])
        for course, colour, marker in zip(np.unique(courses), COLOURS, _MARKERS, strict=False):
            across, up = placed[courses == course].T
            axes.scatter(across, up, s=9, c=colour, marker=marker, alpha=0.7)
    labels = [names[int(course)][:24] for course in np.unique(courses)]
    key = figure.legend(
        axes.collections, labels, loc="outside lower center", ncols=3, frameon=False, markerscale=2
    )
    for text in key.get_texts():
        text.set_parse_math(False)
    return figure
