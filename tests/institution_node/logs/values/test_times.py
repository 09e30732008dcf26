from datetime import UTC, datetime

import polars as pl
import pytest

from institution_node.logs.values.times import Clock
from institution_node.settings import Settings
from presentation.failure import BadInput


def local(*cells, later=(), **settings):
    series = pl.Series(cells)
    settings = Settings(time_zone="Asia/Tokyo", **settings)
    everything = [series, pl.Series(later, dtype=pl.String)]
    return Clock("log.csv", settings, lambda: everything).local(series).to_list()


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-14T06:00:00", " 2024-03-14 06:00 ", "2024/3/14 6:00", "2024-03-14 06:00:00.000",
        "2024-03-13T21:00:00Z", "2024-03-13T16:00:00-05:00", "2024-03-14 02:30:00.000+0530",
        "2024-03-13 21:00:00+00", "2024-03-13 21:00:00 UTC", "14/03/24, 06:00", "14.03.2024 06:00",
        "3/14/2024 6:00:00 AM", "14 Mar 2024 06:00", "March 14th, 2024 6:00 am", "14-Mar-24 06:00",
        "Wed, 13 Mar 2024 21:00:00 GMT", "14-03-24 06:00:00", "1710363600", "1710363600000",
        "1710363600.0", "45365,25", 1710363600, 1710363600000, 1710363600 * 10**9, 45365.25,
        "14 mars 24, 06:00", "14. März 2024 06:00", "24年 3月 14日 06:00", "2024. 03. 14., 06:00",
        datetime(2024, 3, 14, 6), datetime(2024, 3, 13, 21, tzinfo=UTC),
    ],
)  # fmt: skip
def test_every_spelling_gives_the_same_local_time(cell):
    assert local(cell) == [datetime(2024, 3, 14, 6)]


def test_spellings_may_be_mixed_and_nonsense_is_not_a_time():
    day = datetime(2024, 3, 14)
    assert (
        local("2024-03-14", "20240314", "3/14/2024 12:00 AM", "2024-03-13T15:00:00Z") == [day] * 4
    )
    assert local("2024-02-30", "31/31/2024", "12", "1.71E+12", "10:00", "", None) == [None] * 7


def test_the_order_of_day_and_month_is_never_guessed():
    with pytest.raises(BadInput, match=r"log.csv: '01/02/2024'.*date_order"):
        local("01/02/2024")
    assert local("02/02/2024") == [datetime(2024, 2, 2)]
    assert local("01/02/2024", date_order="day-first") == [datetime(2024, 2, 1)]
    assert local("01/02/2024", date_order="month-first") == [datetime(2024, 1, 2)]
    assert local("01/02/2024", later=["01/13/2024"]) == [datetime(2024, 1, 2)]
    with pytest.raises(BadInput, match="mixes day-first and month-first"):
        local("13/01/2024", "01/13/2024")
