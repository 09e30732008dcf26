"""A progress bar on a terminal's standard error, which appears only once loading proves long."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate

import polars as pl
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from institution_node.logs.files.source import Source, reading
from institution_node.logs.reading import Reading
from presentation.terminal import messages, printable

PATIENCE_SECONDS = 1.0


@contextmanager
def watched(readings: Sequence[Reading]) -> Iterator[Sequence[Reading]]:
    """Give the same readings, whose `events` move the bar."""
    if not messages.is_terminal:
        yield readings
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=messages, transient=True, redirect_stdout=False)
    sizes = [_size(found.source) if found.events else 0 for found in readings]
    task, began = bar.add_task("", total=sum(sizes)), time.monotonic()

    def events(found: Reading, before: int, size: int) -> Iterator[pl.DataFrame]:
        assert found.events is not None
        rows, row_bytes = 0, _row_bytes(found.source)
        for batch in found.events():
            rows += batch.height
            text = f"Reading {printable(found.source.name)}: {rows:,} rows"
            bar.update(task, description=text, completed=before + min(size, rows * row_bytes))
            if time.monotonic() - began >= PATIENCE_SECONDS:
                bar.start()
            yield batch

    try:
        yield [
            replace(found, events=partial(events, found, before, size)) if found.events else found
            for found, before, size in zip(readings, accumulate([0, *sizes]), sizes, strict=False)
        ]
    finally:
        if bar.live.is_started:
            bar.stop()


def _size(source: Source) -> int:
    with reading(source.path):
        return source.path.stat().st_size


def _row_bytes(source: Source) -> float:
    """Only in plain text do rows tell how far reading has got. Other files count once done."""
    head = source.head.encode()
    with source.path.open("rb") as file:
        is_plain = head[:16] in file.read(32)
    return len(head) / max(1, head.count(b"\n")) if is_plain else 0
