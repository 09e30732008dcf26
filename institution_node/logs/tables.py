"""What a data folder holds once it has been read: the same tables, whatever the export's format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date

import polars as pl

from models.catalogue import ACTIONS

ACTION = pl.Enum(ACTIONS)


@dataclass(frozen=True)
class FileReport:
    """What became of one file's rows. `unmapped` has the rows of each action counted as `other`."""

    name: str
    format: str
    kept: int = 0
    left_out: Mapping[str, int] = field(default_factory=dict)
    unmapped: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Logs:
    """An institution's activity, enrolments and calendar. All date ranges include both ends.

    Attributes:
        enrolments: `learner`, `course` (String), `enrolled`, `withdrawn` (Date or null), `dropout`
            (Boolean or null) and `listed` (whether on a roster). One row for each enrolment,
            sorted by course and learner. Staff and those who opted out are gone.
        counts: `enrolment` (UInt32, a row number of `enrolments`), `date` (Date), `action`
            (`ACTION`) and `count` (UInt32, above zero). One row for each of the first three,
            sorted by them.
        courses: `course`, `start`, `end` (Date or null), `family` (String, the course itself
            unless one is given) and `subject` (String or null). Sorted, with a row for every
            course that has an enrolment or is listed. Each run of a course is a course here.
        breaks: `start`, `end` (Date) and `course` (String, or null for every course).
        gaps: Like `breaks`: the days that are missing from the export, wholly or in part.
        first_day: The export's first day.
        last_day: The export's last day.
        has_outcomes: Whether the folder has a table of outcomes, whatever rows it holds.
        inferred: The parts of the calendar that were inferred from activity, in words.
        files: A report on each file in the folder, sorted by name.
        later_runs: For each run that shares its id with an earlier one, its `course` and that id.
    """

    enrolments: pl.DataFrame
    counts: pl.DataFrame
    courses: pl.DataFrame
    breaks: pl.DataFrame
    gaps: pl.DataFrame
    first_day: date
    last_day: date
    has_outcomes: bool
    inferred: tuple[str, ...]
    files: tuple[FileReport, ...] = ()
    later_runs: Mapping[str, str] = field(default_factory=dict)

    def with_own_ids(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Give a table for users to read, with each `course` as their exports have it."""
        return frame.with_columns(pl.col("course").replace(dict(self.later_runs)))

    def daily_counts(self) -> pl.DataFrame:
        """Give the counts that the model will see, by learner, course, date and action."""
        counts, owners = self.counts, self.with_own_ids(self.enrolments.select("learner", "course"))
        return owners[counts["enrolment"]].hstack(
            counts.select("date", pl.col("action").cast(pl.String), "count")
        )
