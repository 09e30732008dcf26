"""Single events with their times, for analyses that need more than the daily counts."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import polars as pl

from institution_node.logs import lists, opt_outs
from institution_node.logs.counting import keys
from institution_node.logs.counting.events import Batch, Events
from institution_node.logs.folder import recognise
from institution_node.logs.progress import watched
from institution_node.logs.reading import Reading
from institution_node.logs.tables import Logs
from institution_node.settings import load_settings

_DAY_MS, _QUARTER_HOUR_MS = 86_400_000, 900_000
_TIME = pl.col("time")
_SCHEMA = pl.Schema({"enrolment": pl.UInt32, "time": pl.Int64, "action": pl.UInt8})


def timed_events(folder: Path, logs: Logs, counts: pl.DataFrame) -> pl.DataFrame:
    """Read the events behind some rows of `logs.counts`, from the files that give times of day.

    The result has `enrolment`, `time` (local, in milliseconds) and `action` (a position in
    `ACTIONS`), sorted by the first two. Events of one instant keep their file's order.
    An event is taken only from a day that `counts` has for its enrolment, so that whoever and
    whatever the daily counts leave out stays out, and each run of a course gets its own events.
    """
    settings, directory = load_settings(folder), keys.Directory()
    readings, _ = recognise(folder, settings)
    excluded = opt_outs.OptOuts(lists.gather(readings, "excluded", settings))
    pairs = directory.pairs(logs.with_own_ids(logs.enrolments), str(folder))
    days = counts.select("enrolment", "date").unique()
    days = days.select(
        "enrolment",
        day=pl.lit(pairs).gather("enrolment") * keys.DAYS
        + pl.col("date").to_physical().cast(pl.UInt64),
    ).sort("day")
    if days.is_empty():
        return pl.DataFrame(schema=_SCHEMA)

    def wanted(batch: Batch) -> pl.DataFrame:
        time = _TIME.dt.epoch("ms")
        events = batch.events.with_columns(time).filter(_TIME % _DAY_MS != 0)  # not a bare date
        day = events.select(keys.PAIR_DAY).to_series()
        nearest = days[days["day"].search_sorted(day).clip(0, len(days) - 1)]
        return events.select(
            nearest["enrolment"], "time", "mark", action=keys.ACTION_CODE.cast(pl.UInt8)
        ).filter(nearest["day"] == day)

    with watched([_unless_dated(found) for found in readings if found.events]) as shown:
        batches = (list(Events(f, directory, excluded, settings).each(wanted)) for f in shown)
        files = [*map(_oldest_first, filter(_has_clock, map(pl.concat, filter(None, batches))))]
    if not files:
        return pl.DataFrame(schema=_SCHEMA)
    return _once(files).select(_SCHEMA.names()).sort("enrolment", "time", maintain_order=True)


def _unless_dated(found: Reading) -> Reading:
    """A column whose type is a date holds no times, so its file need not be read to the end."""
    batches = found.events
    assert batches is not None
    return replace(found, events=lambda: takewhile(lambda b: b["time"].dtype != pl.Date, batches()))


def _has_clock(events: pl.DataFrame) -> bool:
    """Totals by day or by hour may carry a time too, but a round one, or always the same."""
    clock = _TIME % _DAY_MS
    varied = (clock % _QUARTER_HOUR_MS != 0).any() & (clock.min() != clock.max())
    return bool(events.select(varied).item())


def _oldest_first(events: pl.DataFrame) -> pl.DataFrame:
    """Moodle's report starts with the newest event, and only its order tells a minute's apart."""
    return events.reverse() if events.select(_TIME.diff().sign().sum()).item() < 0 else events


def _once(files: list[pl.DataFrame]) -> pl.DataFrame:
    """Keep an event as often as the file that has it most often, as the daily counts do."""
    if len(files) == 1:
        return files[0]
    identity = pl.col("mark") ^ pl.col("enrolment").hash()
    events = pl.concat(
        file.with_columns(mark=identity).with_columns(repeat=pl.int_range(pl.len()).over("mark"))
        for file in files
    )
    return events.unique(["mark", "repeat"], keep="first", maintain_order=True)
