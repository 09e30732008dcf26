"""Dates and times in their many spellings, as the institution's local time."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import cached_property

import polars as pl

from institution_node.logs.values.cells import trimmed
from institution_node.settings import FILE_NAME, DateOrder, Settings
from presentation.failure import BadInput

_TIME = pl.Datetime("ms")
_UNIX_EPOCH_IN_EXCEL = 25569
# How each month's name starts in English, French, German, Spanish, Portuguese, Italian and Dutch.
_MONTHS = (
    "jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|mrt|maa", "apr|avr|abr", "may|mai|mag|mei",
    "jun|juin|giu", "jul|juil|lug", "aug|aoû|ago", "sep|set", "oct|okt|out|ott", "nov",
    "dec|déc|dez|dic",
)  # fmt: skip

# Machine-written spellings, which are parsed ten times faster than by the patterns below.
_QUICK = (
    "%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.fZ",
    "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S%.f%#z",
)  # fmt: skip
_EAST_ASIAN = r"^(?:20)?(\d\d) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일],? *"
_WEEKDAY = r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_YEAR_LAST = _WEEKDAY + r"(?<first>[0-9]{1,2})[-/., ]+(?<second>[0-9]{1,2})[-/., ]+[0-9]{2}"
_SPELLED = _WEEKDAY + (
    r"(?<a>\d{1,4}|\p{L}{3,10})(?:st|nd|rd|th)?[-/., ]+"
    r"(?<b>\d{1,2}|\p{L}{3,10})(?:st|nd|rd|th)?[-/., ]+(?<c>\d{1,4})\.?"
    r"(?:(?:t|,? +)(?<hour>\d\d?)[:.](?<minute>\d\d)(?:[:.](?<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?<half>am|pm)? ?(?<utc>z|utc|gmt)? ?(?:(?<sign>[+-])(?<hours>\d\d):?(?<minutes>\d\d)?)?)?$"
)


class Clock:
    """Reads the times of one file, whose dates share an order of day and month.

    `all_cells` gives the file's times afresh. It is called only if the order matters.
    """

    def __init__(
        self, place: str, settings: Settings, all_cells: Callable[[], Iterable[pl.Series]]
    ) -> None:
        self._place, self._settings, self._all_cells = place, settings, all_cells

    def local(self, cells: pl.Series) -> pl.Series:
        """Give local times without a zone, and null where a cell is not a time."""
        if isinstance(cells.dtype, pl.Datetime) and cells.dtype.time_zone:
            return cells.to_frame().select(self._from_utc(pl.first())).to_series()
        if cells.dtype in (pl.Date, pl.Datetime):
            return cells.cast(_TIME)
        if cells.dtype.is_numeric():
            return cells.to_frame().select(self._numbers(pl.first().cast(pl.Float64))).to_series()
        text = cells.cast(pl.String)
        times = self._quickly(text)
        others = (times.is_null() & text.is_not_null()).arg_true()
        if others.is_empty():
            return times
        rest = text.gather(others)
        distinct = rest.unique()
        return times.scatter(others, rest.replace_strict(distinct, self._spelled(distinct)))

    def _from_utc(self, times: pl.Expr) -> pl.Expr:
        local = times.dt.convert_time_zone(self._settings.time_zone)
        return local.dt.replace_time_zone(None).cast(_TIME)

    def _quickly(self, text: pl.Series) -> pl.Series:
        sample = text.head(100).drop_nulls().head(5)
        if sample.str.contains(r"^\d{9,}$").any():
            return self.local(text.cast(pl.Int64, strict=False))
        for spelling in _QUICK:
            time = pl.first().str.to_datetime(spelling, time_unit="ms", strict=False, cache=False)
            if spelling[-1] in "zZ":
                time = self._from_utc(time)
            if _plausible(sample.to_frame().select(time).to_series()).count():
                return _plausible(text.to_frame().select(time).to_series())
        return pl.repeat(None, len(text), dtype=_TIME, eager=True)

    def _numbers(self, number: pl.Expr) -> pl.Expr:
        """Tell spreadsheet days, 20240131 and Unix time in any unit apart by their size."""
        days = ((number - _UNIX_EPOCH_IN_EXCEL) * 86_400_000).round().cast(pl.Int64, strict=False)
        year, month, day = number // 10_000, number // 100 % 100, number % 100
        digits = pl.when(year.is_between(1900, 2200) & (month <= 12) & (day <= 31)).then(number)
        unit = (
            pl.when(number.is_between(1e8, 1e10)).then(1e3)
            .when(number.is_between(1e11, 1e13)).then(1.0)
            .when(number.is_between(1e14, 1e16)).then(1e-3)
            .when(number.is_between(1e17, 1e19)).then(1e-6)
        )  # fmt: skip
        return pl.coalesce(
            self._from_utc((number * unit).round().cast(pl.Int64).cast(_TIME)),
            pl.when(number.is_between(20_000, 80_000)).then(days).cast(_TIME),
            digits.cast(pl.Int64).cast(pl.String).str.to_date("%Y%m%d", strict=False).cast(_TIME),
        )

    def _spelled(self, cells: pl.Series) -> pl.Series:
        text = trimmed(cells).str.normalize("NFKC").str.to_lowercase()
        text = text.str.replace(_EAST_ASIAN, "20${1}-${2}-${3} ").str.strip_chars_end()
        parts = text.str.extract_groups(_SPELLED).struct.unnest().with_columns(text=text)
        a, b, c = pl.col("a"), pl.col("b"), pl.col("c")
        year_first = a.str.contains(r"^\d{4}$")
        month_first = a.str.contains("^[a-z]")
        if self._order_of(text) == "month-first":
            month_first |= b.str.contains(r"^\d")
        year = pl.when(year_first).then(a).when(c.str.len_bytes() == 2).then("20" + c).otherwise(c)
        month = pl.when(month_first & ~year_first).then(a).otherwise(b)
        named = (
            pl.when(month.str.contains(f"^(?:{name})")).then(pl.lit(str(number)))
            for number, name in enumerate(_MONTHS, start=1)
        )
        month = pl.coalesce(*named, month)
        day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
        hour = _number("hour")
        hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12)
        hour += pl.col("half").eq_missing("pm") * 12
        time = pl.format(
            "{}-{}-{} {}:{}:{}", year, month, day, hour, _number("minute"), _number("second")
        ).str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="ms", strict=False)
        offset = _number("hours") * 60 + _number("minutes")
        offset = pl.when(pl.col("sign") == "-").then(-offset).otherwise(offset)
        number = pl.col("text").str.extract(r"^(\d+(?:[.,]\d+)?)$").str.replace(",", ".")
        return (
            parts.with_columns(time=pl.when(year.str.len_bytes() == 4).then(time))
            .select(
                pl.when(pl.col("utc").is_not_null() | pl.col("sign").is_not_null())
                .then(self._from_utc(pl.col("time") - pl.duration(minutes=offset, time_unit="ms")))
                .otherwise("time")
                .fill_null(self._numbers(number.cast(pl.Float64, strict=False)))
            )
            .to_series()
        )

    def _order_of(self, text: pl.Series) -> DateOrder | None:
        proofs, doubtful = _evidence(text)
        if not proofs and doubtful is None:
            return None
        order = self._settings.date_order or self._proven_order
        if order is None:
            raise BadInput(
                f"{self._place}: {doubtful!r} could have the day or the month first, and no date "
                'in the file settles it. Set date_order = "day-first" or "month-first" in '
                f"{FILE_NAME}."
            )
        if self._settings.date_order and (contrary := proofs.keys() - {order}):
            raise BadInput(
                f"{self._place} has dates such as {proofs[contrary.pop()]!r}, and {FILE_NAME} says "
                f"that dates are {order}. Correct date_order, or export the file again with dates "
                "like 2024-01-31."
            )
        if proofs.keys() - {order}:
            raise BadInput(
                f"{self._place} mixes day-first and month-first dates, such as "
                f"{next(v for k, v in proofs.items() if k != order)!r} among {order} ones. "
                "Export it again with dates like 2024-01-31."
            )
        return order

    @cached_property
    def _proven_order(self) -> DateOrder | None:
        for cells in self._all_cells():
            for order in _evidence(trimmed(cells))[0]:
                return order
        return None


def _plausible(times: pl.Series) -> pl.Series:
    """Undo the reading of 01-02-03 as a day in the year 1."""
    early = times < datetime(1900, 1, 1)
    return times.set(early.fill_null(False), None) if early.any() else times


def _number(column: str) -> pl.Expr:
    return pl.col(column).cast(pl.Int32, strict=False).fill_null(0)


def _evidence(text: pl.Series) -> tuple[dict[DateOrder, str], str | None]:
    """Find a date that proves each order, and one that reads differently in the two."""
    parts = text.str.extract_groups(_YEAR_LAST).struct.unnest().cast(pl.Int32)
    first, second = parts["first"], parts["second"]
    cases: dict[DateOrder, pl.Series] = {
        "day-first": first.is_between(13, 31) & second.is_between(1, 12),
        "month-first": second.is_between(13, 31) & first.is_between(1, 12),
    }
    doubtful = text.filter(first.is_between(1, 12) & second.is_between(1, 12) & (first != second))
    proofs = {order: text.filter(case)[0] for order, case in cases.items() if case.any()}
    return proofs, doubtful[0] if len(doubtful) else None
