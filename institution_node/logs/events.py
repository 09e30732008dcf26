"""From a reader's batches of raw cells to keyed events, with a reason for each row left out."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import TypeVar

import polars as pl

from institution_node.logs import cells, keys
from institution_node.logs.actions import IGNORED, vocabulary
from institution_node.logs.reading import Reading
from institution_node.logs.source import folded, reading
from institution_node.logs.times import Clock
from institution_node.settings import Settings
from models.catalogue import ACTIONS

T = TypeVar("T")

FAR_OFF = "a time far from the rest"
_EARLIEST, _LATEST = datetime(1990, 1, 1), datetime(2090, 1, 1)
_CODES = {kind: code for code, kind in enumerate((*ACTIONS, IGNORED))}
_UNMAPPED = len(_CODES)
_MAX_THREADS = 4


@dataclass(frozen=True)
class Batch:
    """Some rows of a file.

    Attributes:
        events: `key`, `count` and `mark`, which is the same for one event in any file.
        left_out: `row`, `reason`, whether the row is `faulty`, and the `cell` at fault.
        unmapped: The rows of each action that has no type.
    """

    events: pl.DataFrame
    left_out: pl.DataFrame
    unmapped: Counter[str]


class Events:
    """The activity in one file."""

    def __init__(self, found: Reading, directory: keys.Directory, settings: Settings) -> None:
        assert found.events is not None
        self.reading = found
        self._raw, self._directory, self._place = found.events, directory, found.source.place
        self._types = vocabulary(found.actions, settings)
        self._clock = Clock(self._place, settings, lambda: (rows["time"] for rows in self._raw()))

    def each(self, reduce: Callable[[Batch], T]) -> Iterator[T]:
        """Read the file and reduce each batch, in order, with only a few in memory at once."""
        threads = min(pl.thread_pool_size(), _MAX_THREADS)
        converters = [
            cells.EachDistinct(partial(self._numbers, self._directory.learners)),
            cells.EachDistinct(partial(self._numbers, self._directory.courses)),
            cells.EachDistinct(self._actions),
        ]
        with reading(self.reading.source.path), ThreadPoolExecutor(threads) as pool:
            pending: deque[Future[T]] = deque()
            for rows in self._raw():
                pending.append(
                    pool.submit(lambda rows: reduce(self._batch(converters, rows)), rows)
                )
                if len(pending) > threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _batch(self, converters: list[cells.EachDistinct], raw: pl.DataFrame) -> Batch:
        learners, courses, actions = converters
        absent = [c for c in ("count", "fault", "left_out") if c not in raw.columns]
        raw = raw.with_columns(pl.lit(None, pl.String).alias(column) for column in absent)
        rows = (
            raw.select(
                "row",
                "fault",
                "left_out",
                learner=learners(raw["learner"]),
                course=courses(raw["course"]),
                time=self._clock.local(raw["time"]),
                action=actions(raw["action"]),
                count=1 if "count" in absent else _counts(raw["count"]),
                detail=_details(raw["detail"]) if "detail" in raw.columns else pl.lit(0, pl.UInt64),
            )
            .unnest("action")
            .rechunk()
        )
        checks = _checks()
        failed = rows.select(
            pl.any_horizontal(test for test, *_ in checks).fill_null(True)
        ).to_series()
        kept = rows.filter(~failed) if failed.any() else rows
        unmapped = raw["action"].filter(~failed & (rows["type"] == _UNMAPPED))
        names = cells.trimmed(unmapped).value_counts().iter_rows()
        kind = pl.col("type").replace(_UNMAPPED, _CODES["other"])
        second = pl.col("second")
        events = kept.with_columns(second=pl.col("time").dt.epoch("s")).select(
            key=keys.packed(pl.col("learner"), pl.col("course"), second // 86_400, kind),
            count=pl.col("count").cast(pl.UInt32),
            mark=(second.cast(pl.UInt64) ^ pl.col("name") ^ pl.col("detail")).hash(),
        )
        return Batch(
            events, _reasons(rows.filter(failed), raw.filter(failed)), Counter(dict(names))
        )

    def _numbers(self, numbering: keys.Numbering, ids: pl.Series) -> pl.Series:
        return numbering.numbers(cells.ids(ids, self._place), self._place)

    def _actions(self, actions: pl.Series) -> pl.Series:
        """Give each action's `type`, and a hash of its `name`."""
        names = [name and folded(name) for name in cells.ids(actions, self._place)]
        types = [
            None if n is None else _CODES.get(self._types.get(n, ""), _UNMAPPED) for n in names
        ]
        columns = {
            "type": pl.Series(types, dtype=pl.UInt8),
            "name": pl.Series(names, dtype=pl.String).hash(),
        }
        return pl.DataFrame(columns).to_struct()


def _counts(counts: pl.Series) -> pl.Series:
    """A row whose count is blank is one event, as it would be with no such column."""
    if counts.dtype.is_numeric():
        return cells.whole_numbers(counts.fill_null(1))
    convert = cells.EachDistinct(
        lambda text: cells.whole_numbers(cells.trimmed(text).fill_null("1"))
    )
    return convert(counts.cast(pl.String).fill_null(""))


def _details(details: pl.Series) -> pl.Series:
    return (details if details.dtype.is_integer() else details.cast(pl.String)).hash()


def _checks() -> list[tuple[pl.Expr, pl.Expr, bool, str | None]]:
    """What leaves a row out, first cause first: test, reason, whether a fault, cell to quote."""
    time, count = pl.col("time"), pl.col("count")
    missing = [pl.col(column).is_null() for column in ("learner", "course", "time", "type")]
    return [
        (pl.col("fault").is_not_null(), pl.col("fault"), True, None),
        (pl.col("left_out").is_not_null(), pl.col("left_out"), False, None),
        (missing[0], pl.lit("no learner"), True, None),
        (missing[1], pl.lit("no course"), True, None),
        (missing[2], pl.lit("a time that cannot be read"), True, "time"),
        (missing[3], pl.lit("no action"), True, None),
        (
            ~count.is_between(0, cells.MAX_COUNT).fill_null(False),
            pl.lit("a count that cannot be read"),
            True,
            "count",
        ),
        (~time.is_between(_EARLIEST, _LATEST), pl.lit(FAR_OFF), False, None),
        (count == 0, pl.lit("a count of zero"), False, None),
        (pl.col("type") == _CODES[IGNORED], pl.lit("an action ignored by a setting"), False, None),
    ]


def _reasons(rows: pl.DataFrame, raw: pl.DataFrame) -> pl.DataFrame:
    """Say why each of these rows is left out. An empty row is not a row."""
    texts = {c: cells.trimmed(raw[c]) for c in ("learner", "course", "time", "action", "count")}
    empty = pl.all_horizontal(
        pl.col("fault", "left_out").is_null(), *(t.is_null() for t in texts.values())
    )
    verdicts = [
        pl.when(test).then(
            pl.struct(
                reason=reason,
                faulty=pl.lit(faulty),
                cell=texts[cell] if cell else pl.lit(None, pl.String),
            )
        )
        for test, reason, faulty, cell in _checks()
    ]
    return (
        rows.select("row", verdict=pl.coalesce(verdicts), empty=empty)
        .filter(~pl.col("empty"))
        .select("row", pl.col("verdict").struct.unnest())
    )
