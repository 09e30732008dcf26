"""Which days an export covers: where it starts and ends."""

from datetime import date, timedelta

import polars as pl

# A few days of activity at either end are strays if this many silent days part them from the rest
# and they hold at most this share of it.
_STRAYS = ((30, 0.001), (365, 0.02))
_STRAY_DAYS = 3


def span(daily: pl.DataFrame, today: date) -> tuple[date, date]:
    """Give the first and last `date`, passing over strays. `len` is each date's activity."""
    total = int(daily["len"].sum())
    past = daily.filter(pl.col("date") <= today + timedelta(days=1))
    if 10 * past["len"].sum() > 9 * total:
        daily = past
    days: list[tuple[date, int]] = daily.sort("date").select("date", "len").rows()
    days = _trimmed(_trimmed(days, total)[::-1], total)
    return days[-1][0], days[0][0]


def _trimmed(days: list[tuple[date, int]], total: int) -> list[tuple[date, int]]:
    """Drop the strays at the end of the list."""
    while True:
        for count in range(1, min(_STRAY_DAYS + 1, len(days) // 2 + len(days) % 2)):
            silence = abs((days[-count][0] - days[-count - 1][0]).days)
            activity = sum(size for _, size in days[-count:])
            alone = activity == 1 and silence > _STRAYS[-1][0]
            if alone or any(silence > far and activity <= share * total for far, share in _STRAYS):
                days = days[:-count]
                break
        else:
            return days
