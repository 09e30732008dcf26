"""How far a run has come: a bar on a terminal, and occasional lines in a pipe."""

import logging
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TextColumn

from presentation.terminal import messages

log = logging.getLogger(__name__)

_LINES_IN_A_RUN = 10
_LONGEST_SILENCE_SECONDS = 60


@contextmanager
def showing_progress(done: int, total: int) -> Iterator[Callable[[int, int, float], None]]:
    """Yields a function to call after each round with its number, its nodes and its seconds."""
    recent: deque[float] = deque(maxlen=20)
    last_line = time.monotonic()
    bar = Progress(
        BarColumn(),
        TextColumn("{task.description}"),
        console=messages,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        disable=not messages.is_interactive,
    )
    task = bar.add_task(f"Round {done + 1} of {total}", total=total, completed=done)

    def advance(number: int, nodes: int, seconds: float) -> None:
        nonlocal last_line
        recent.append(seconds)
        text = f"Round {number} of {total}, {nodes} nodes"
        # The first round is no guide, since nodes set themselves up in it.
        if len(recent) > 2 and number < total:
            text += f", about {duration(statistics.median(recent) * (total - number))} left"
        bar.update(task, completed=number, description=text, refresh=True)
        milestone = number * _LINES_IN_A_RUN // total > (number - 1) * _LINES_IN_A_RUN // total
        overdue = time.monotonic() - last_line > _LONGEST_SILENCE_SECONDS
        if bar.disable and (milestone or overdue or len(recent) == 1):
            log.info("%s.", text)
            last_line = time.monotonic()

    with bar:
        yield advance


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
