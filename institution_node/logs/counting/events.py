"""From a reader's batches of raw cells to keyed events, with a reason for each row left out."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import TypeVar

import numpy as np
import polars as pl

from institution_node.logs import opt_outs
from institution_node.logs.counting import keys
from institution_node.logs.files.source import folded, reading
from institution_node.logs.files.threads import in_order
from institution_node.logs.reading import Reading
from institution_node.logs.values import cells
from institution_node.logs.values.actions import IGNORED, vocabulary
from institution_node.logs.values.numbering import EachDistinct
from institution_node.logs.values.times import Clock
from institution_node.settings import Settings
from models.catalogue import ACTIONS

T = TypeVar("T")

FAR_OFF = "a time far from the rest"
_EARLIEST, _LATEST = datetime(1990, 1, 1), datetime(2090, 1, 1)
_CODES = {kind: code for code, kind in enumerate((*ACTIONS, IGNORED))}
_UNMAPPED = len(_CODES)
_OPTED_OUT = keys.MAX_LEARNERS  # stands for all of them, so that their ids are never kept


@dataclass(frozen=True)
class Batch:
    """Some rows of a file.

    Attributes:
        events: `time`, `key`, `count` and `mark`, which is the same for one event in any file.
        notices: `key`, `time` and `notice`: what the rows say of the roster.
        left_out: The number of rows, by reason.
        unmapped: The rows of each action that has no type.
        faulty: How many of the rows left out are malformed.
        example: The first of those, in words.
    """

    events: pl.DataFrame
    notices: pl.DataFrame
    left_out: Counter[str]
    unmapped: Counter[str]
    faulty: int
    example: str


class Events:
    """The activity in one file. `opt_outs_seen` has the lines of the opt-outs met so far."""

    def __init__(
        self,
        found: Reading,
        directory: keys.Directory,
        excluded: opt_outs.OptOuts,
        settings: Settings,
    ) -> None:
        assert found.events is not None
        self.reading, self.directory, self._excluded = found, directory, excluded
        self.opt_outs_seen: set[int] = set()
        self._raw, self._place = found.events, found.source.place
        self._types = vocabulary(found.actions, settings)
        self._clock = Clock(self._place, settings, lambda: (rows["time"] for rows in self._raw()))

    def each(self, reduce: Callable[[Batch], T]) -> Iterator[T]:
        """Read the file and reduce each batch, in order, with only a few in memory at once."""
        converters = [EachDistinct(one) for one in (self._learners, self._courses, self._actions)]
        with reading(self.reading.source.path):
            yield from in_order(lambda rows: reduce(self._batch(converters, rows)), self._raw())

    def _batch(self, converters: list[EachDistinct], raw: pl.DataFrame) -> Batch:
        learners, courses, actions = converters
        absent = [c for c in ("count", "fault", "left_out", "notice") if c not in raw.columns]
        raw = raw.with_columns(pl.lit(None, pl.String).alias(column) for column in absent)
        rows = (
            raw.select(
                "row",
                "fault",
                "left_out",
                pl.col("notice").cast(pl.String),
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
        tests = pl.any_horizontal(test for test, *_ in _checks())
        failed = rows.select(tests.fill_null(True)).to_series()
        kept = rows.filter(~failed) if failed.any() else rows
        unmapped = raw["action"].filter(~failed & (rows["type"] == _UNMAPPED))
        names = cells.trimmed(unmapped).value_counts().iter_rows()
        rest = rows.filter(failed)
        left_out, faulty, example = _reasons(rest, raw.filter(failed))
        return Batch(_keyed(kept), _notices(rest), left_out, Counter(dict(names)), faulty, example)

    def _learners(self, raw: pl.Series) -> pl.Series:
        ids = cells.ids(raw, self._place)
        lines = self._excluded.lines(ids)
        self.opt_outs_seen.update(lines.drop_nulls())
        numbers = self.directory.learners.numbers(ids.set(lines.is_not_null(), None), self._place)
        return numbers.set(lines.is_not_null(), _OPTED_OUT)

    def _courses(self, raw: pl.Series) -> pl.Series:
        return self.directory.courses.numbers(cells.ids(raw, self._place), self._place)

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


def _keyed(rows: pl.DataFrame) -> pl.DataFrame:
    """In NumPy, which divides by a constant several times as fast as Polars."""
    learner, course, time, kind, name, detail = (
        rows[column].to_physical().to_numpy()
        for column in ("learner", "course", "time", "type", "name", "detail")
    )
    second = time.view(np.uint64) // 1000
    action = np.minimum(kind, _CODES["other"])  # the last type, which stands for the unmapped too
    return rows.select(
        "time",
        key=keys.packed(learner, course, second // 86_400, action),
        count=pl.col("count").cast(pl.UInt32),
        mark=pl.Series(second ^ name ^ detail).hash(),
    )


def _counts(counts: pl.Series) -> pl.Series:
    """A row whose count is blank is one event, as it would be with no such column."""
    if counts.dtype.is_numeric():
        return cells.whole_numbers(counts.fill_null(1))
    convert = EachDistinct(lambda text: cells.whole_numbers(cells.trimmed(text).fill_null("1")))
    return convert(counts.cast(pl.String).fill_null(""))


def _details(details: pl.Series) -> pl.Series:
    return (details if details.dtype.is_integer() else details.cast(pl.String)).hash()


def _notices(rows: pl.DataFrame) -> pl.DataFrame:
    """Staff are staff at any time, and a log may say so on each of their rows."""
    learner, course, is_staff = pl.col("learner"), pl.col("course"), pl.col("notice") == "staff"
    dated = pl.col("time").is_between(_EARLIEST, _LATEST)
    sound = pl.col("fault").is_null() & (learner != _OPTED_OUT) & course.is_not_null()
    return (
        rows.filter(sound, pl.col("notice").is_not_null(), is_staff | dated)
        .select(
            "notice",
            key=keys.pair_of(learner, course) * keys.PAIR_SLOTS,
            time=pl.when(~is_staff).then("time").cast(pl.Datetime("ms")),
        )
        .unique()
    )


@cache
def _checks() -> list[tuple[pl.Expr, pl.Expr, bool, str | None]]:
    """What leaves a row out, first cause first: test, reason, whether a fault, cell to quote."""
    time, count, notice = pl.col("time"), pl.col("count"), pl.col("notice")
    missing = [pl.col(column).is_null() for column in ("learner", "course", "time", "type")]
    return [
        (pl.col("fault").is_not_null(), pl.col("fault"), True, None),
        (pl.col("left_out").is_not_null(), pl.col("left_out"), False, None),
        (missing[0], pl.lit("no learner"), True, None),
        (missing[1], pl.lit("no course"), True, None),
        (notice.eq_missing("staff"), pl.lit("staff"), False, None),
        (missing[2], pl.lit("a time that cannot be read"), True, "time"),
        (
            notice.is_not_null(),
            "a notice that someone " + notice.replace("withdrawn", "withdrew"),
            False,
            None,
        ),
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
        (pl.col("learner") == _OPTED_OUT, pl.lit(opt_outs.REASON), False, None),
    ]


def _reasons(rows: pl.DataFrame, raw: pl.DataFrame) -> tuple[Counter[str], int, str]:
    """Count these rows by reason, count the faulty, and quote one. An empty row is not a row."""
    if rows.is_empty():
        return Counter(), 0, ""
    checks = _checks()
    rows = rows.select(
        "row",
        check=pl.coalesce(pl.when(test).then(n) for n, (test, *_) in enumerate(checks)),
        reason=pl.coalesce(pl.when(test).then(reason) for test, reason, *_ in checks),
        blank=pl.all_horizontal(pl.col("fault", "left_out", "learner", "course").is_null()),
    ).with_row_index("at")
    if rows["blank"].any():
        texts = (cells.trimmed(raw[column]).is_null() for column in ("time", "action", "count"))
        rows = rows.filter(~pl.all_horizontal("blank", *texts))
    faults = rows.filter(pl.col("check").is_in([n for n, check in enumerate(checks) if check[2]]))
    example = ""
    for at, row, check, reason, _ in faults.head(1).iter_rows():
        column = checks[check][3]
        cell = column and cells.trimmed(raw[column][at : at + 1])[0]
        example = f"row {row}: {reason}" + (f" ({cell[:40]!r})" if cell else "")
    return Counter(dict(rows["reason"].value_counts().iter_rows())), faults.height, example
