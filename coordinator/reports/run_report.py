"""A page about one run: who took part, how long rounds took, and how far each moved θ_D."""

import math
import statistics
from collections import defaultdict
from itertools import groupby
from pathlib import Path

from coordinator.reports import chart
from coordinator.reports.history import History, open_history
from coordinator.reports.status import described
from coordinator.store import StoredRun
from presentation.files import PAGE, check_output, write_text
from presentation.page import render

_MOST_CELLS = 100  # in a member's strip


def write_report(state: Path, run_id: str | None, out: Path) -> None:
    check_output(out, *PAGE)
    with open_history(state) as history:
        run = history.run(run_id)
        rounds = history.rounds(run.id)
        series: dict[str, list[float]] = {
            "nodes": [one.nodes for one in rounds],
            "seconds": [one.seconds for one in rounds],
            "norm": [one.update_norm for one in rounds],
        }
        span = math.ceil(max(run.rounds_done, 1) / _MOST_CELLS)
        page = render(
            "coordinator.reports",
            "run_report.html",
            run=described(history, run),
            plan=run.plan,
            members=history.members(run.id),
            dropouts=history.dropouts(run.id),
            failures=history.failures(run.id),
            medians={name: statistics.median(each) for name, each in series.items() if each},
            charts={name: chart.chart(each) for name, each in series.items() if each},
            frame=chart,
            span=span,
            cells=math.ceil(run.rounds_done / span),
            strips=_strips(history, run, span),
        )
    write_text(page, out)


def _strips(history: History, run: StoredRun, span: int) -> dict[bytes, list[tuple[str, int, int]]]:
    """For each member, stretches of cells that look alike: their kind, first cell and length."""
    kinds: dict[bytes, dict[int, str]] = defaultdict(dict)
    for member, cell, in_sums, dropouts in history.attendance(run.id, span):
        if in_sums or dropouts:
            kinds[member][cell] = "out" if not in_sums else "some" if dropouts else "in"
    strips = defaultdict(list)
    for member, cells in kinds.items():
        for kind, stretch in groupby(range(max(cells) + 1), cells.get):
            if kind:
                first, *others = stretch
                strips[member].append((kind, first, 1 + len(others)))
    return strips
