"""Telling apart the runs that share a course id.

Where runs follow one another, dates decide. Where they overlap, a learner belongs to the run whose
start is nearest to their arrival. Only a learner's own rows and the calendar are looked at.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import polars as pl

from institution_node.logs.counting import keys
from institution_node.logs.counting.tally import Tally
from institution_node.logs.enrolments import PAIR
from institution_node.logs.lists import refuse

logger = logging.getLogger(__name__)

_LEAD = pl.duration(days=28)  # how long before its start learners look at a course
_START, _END, _FIRST = pl.col("start"), pl.col("end"), pl.col("first")


class Runs:
    """The runs of the ids that have several, as `enrolments.listed_courses` names them."""

    def __init__(self, listed: pl.DataFrame, directory: keys.Directory) -> None:
        self._directory = directory
        runs = listed.filter(pl.col("course").is_duplicated()).sort("course", "start")
        overlaps = _END.shift() >= _START
        self._runs = runs.select(
            "course",
            "run",
            "title",
            "start",
            end=_END.fill_null(date.max),
            opens=pl.when(overlaps).then(_START - _LEAD).otherwise(_START).over("course"),
            # Enrolment opens at the earliest with the run before, unless that one overlaps it.
            bookable=pl.when(overlaps)
            .then(_START.shift(2))
            .otherwise(_START.shift())
            .over("course"),
            is_last=pl.col("course").is_last_distinct(),
            number=directory.courses.numbers(runs["course"], "The list of courses"),
        )
        self._shared = pl.col("course").is_in(runs["course"].implode())

    def unnamed(self, table: pl.DataFrame) -> pl.DataFrame:
        """Where a row's `course` is the title of a run, give it the course's id and that `run`."""
        titles = self._runs.select("run", course="title", id="course")
        named = table.join(titles, on="course", how="left", maintain_order="left")
        return named.with_columns(course=pl.coalesce("id", "course")).drop("id")

    def breaks(self, breaks: pl.DataFrame) -> pl.DataFrame:
        """A course's break holds for each of its runs."""
        each = breaks.join(self._runs.select("course", each="run"), on="course", how="left")
        return each.select("start", "end", course=pl.coalesce("run", "each", "course"))

    def divide(
        self, tallies: list[Tally], roster: pl.DataFrame, outcomes: pl.DataFrame, last_day: date
    ) -> tuple[list[Tally], pl.DataFrame, pl.DataFrame]:
        """Put the name of a run in place of each shared id."""
        if self._runs.is_empty():
            return tallies, roster, outcomes
        seen = self._seen(tallies)
        rows = roster.filter(self._shared).with_row_index("line")
        joins = self._joins(rows, seen)
        members = self._members(joins, seen)
        placed = [
            joins.select(*PAIR, "run", "enrolled"),
            self._withdrawals(rows, members),
            self._undated(rows, members, last_day),
        ]
        listed = pl.concat(placed, how="diagonal")
        everyone = pl.concat(table.select(*PAIR, "run") for table in (members, listed)).unique()
        roster = pl.concat(
            [roster.filter(~self._shared), listed.with_columns(course="run")], how="diagonal"
        )
        return self._moved(tallies, members), roster, self._outcomes(outcomes, everyone)

    def _seen(self, tallies: Sequence[Tally]) -> pl.DataFrame:
        """Give each learner's `first` active day in each run, and how `far` off the nearest is."""
        day = pl.col("day")
        shared = keys.COURSE.is_in(self._runs["number"].implode())
        cells = pl.concat(t.cells.lazy().filter(shared) for t in tallies)
        seen = (
            cells.select(pair=keys.PAIR, number=keys.COURSE, day=keys.DAY)
            .join(self._runs.lazy().select("number", "run", "opens", "end"), on="number")
            .with_columns(far=pl.max_horizontal(pl.col("opens") - day, day - _END).dt.total_days())
            .group_by("pair", "run")
            .agg(pl.min("far").clip(0), first=pl.when(pl.col("far") <= 0).then(day).min())
            .collect(engine="streaming")
        )
        learners = self._directory.named(seen["pair"])["learner"]
        return seen.with_columns(learners).drop("pair").join(self._runs, on="run")

    def _joins(self, rows: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
        """Find the run that each row enrols in: one that is under way, or the next."""
        day = pl.col("enrolled").dt.date()
        too_early = (day < pl.col("bookable")).fill_null(False)
        is_open = ~too_early & ((day <= _END) | pl.col("is_last"))
        candidates = (
            rows.rename({"run": "named"})
            .join(self._runs, on="course")
            .filter(pl.coalesce(pl.col("named") == pl.col("run"), day.is_not_null() & is_open))
            .join(seen.select("learner", "run", "first"), on=["learner", "run"], how="left")
        )
        arrival = pl.max_horizontal(day, _FIRST)
        return _best(candidates, "line", _FIRST.is_null(), (arrival - _START).abs())

    def _members(self, joins: pl.DataFrame, seen: pl.DataFrame) -> pl.DataFrame:
        """Give the runs that each learner takes, with the time `since` when they have."""
        columns = (*PAIR, "run", "start", "end", "since")
        active = _FIRST.cast(joins["enrolled"].dtype)
        members = joins.with_columns(since=pl.coalesce("enrolled", active)).select(columns)
        seen = seen.with_columns(since=active)
        undecided = seen.drop_nulls("first")
        # Activity in a run is explained by one that the learner takes and that overlaps it, or by
        # an early look at the next, unless it began long before that one did.
        taken = pl.col("start_taken")
        overlaps = (taken <= _END) & ((taken <= _START) | (taken - _FIRST < _FIRST - _START))
        early = taken - _FIRST <= pl.min_horizontal((_END - _START) / 8, _LEAD)
        explained = (pl.col("end_taken") >= _START) & (overlaps | early)
        while undecided.height:
            rivals = undecided.join(members, on=PAIR, suffix="_taken").filter(explained)
            undecided = undecided.join(rivals, on=["learner", "run"], how="anti")
            arrival = _FIRST.min().over(PAIR)
            members.vstack(
                _best(undecided, PAIR, (arrival - _START).abs()).select(columns), in_place=True
            )
        between = _best(seen.join(members, on=PAIR, how="anti"), PAIR, pl.col("far"))
        members = pl.concat([members, between.select(columns)])
        return _best(members, ["learner", "run"], pl.col("since").fill_null(_START))

    def _withdrawals(self, rows: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
        """A learner leaves the run that they joined last or, if none, the one that began last."""
        left = pl.col("withdrawn")
        candidates = (
            rows.drop_nulls("withdrawn")
            .rename({"run": "named"})
            .join(self._runs, on="course")
            .filter(pl.col("named").is_null() | (pl.col("named") == pl.col("run")))
            .join(members.select("learner", "run", "since"), on=["learner", "run"], how="left")
        )
        joined = pl.when(pl.col("since") <= left).then(left - pl.col("since"))
        began = left.dt.date() - _START
        chosen = _best(candidates, "line", joined, left.dt.date() < _START, began.abs())
        return chosen.select(*PAIR, "run", "withdrawn")

    def _undated(self, rows: pl.DataFrame, members: pl.DataFrame, last_day: date) -> pl.DataFrame:
        """A row with no date is for the runs that the learner takes, or else the present one."""
        rows = rows.filter(pl.all_horizontal(pl.col("run", "enrolled", "withdrawn").is_null()))
        present = _best(self._runs, "course", last_day < _START, (_START - last_day).abs())
        absent = rows.select(PAIR).join(members, on=PAIR, how="anti").join(present, on="course")
        if absent.height:
            logger.warning(
                "%d roster rows have neither a date nor activity to tell which run they are for, "
                "and count for the present one. Give `enrolled` if they are for another.",
                absent.height,
            )
        taken = members.join(rows, on=PAIR, how="semi")
        return pl.concat(table.select(*PAIR, "run") for table in (taken, absent))

    def _outcomes(self, outcomes: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
        only = members.filter(pl.len().over(PAIR) == 1).rename({"run": "only"})
        placed = outcomes.join(only, on=PAIR, how="left", maintain_order="left")
        placed = placed.with_columns(run=pl.coalesce("run", "only"))
        unclear = self._shared & pl.col("run").is_null()
        examples = self._runs.select("course", "title").unique("course", keep="first")
        refuse(
            placed.filter(unclear, pl.col("dropout").is_not_null()).join(
                examples, on="course", maintain_order="left"
            ),
            "{course} has several runs, and this learner took part in none or in more than one. "
            "Say which the outcome is for, by writing the course like `{title}`.",
        )
        return placed.filter(~unclear).with_columns(course=pl.coalesce("run", "course"))

    def _moved(self, tallies: Sequence[Tally], members: pl.DataFrame) -> list[Tally]:
        """Give each day's counts to the nearest of the learner's runs."""
        members = members.sort(*PAIR, "start")
        before = _END.shift().over(PAIR).to_physical()
        since = pl.min_horizontal(_START.to_physical(), (before + _START.to_physical()) // 2 + 1)
        since = pl.when(before.is_null()).then(0).otherwise(since).clip(0, keys.DAYS - 1)
        old = self._directory.pairs(members, "The roster")
        moves = members.select(
            since=(pl.lit(old) * keys.DAYS + since.cast(pl.UInt64)) * keys.ACTION_SLOTS,
            pair=self._directory.pairs(members.with_columns(course="run"), "The roster"),
        ).sort("since")
        if moves.is_empty():
            return list(tallies)
        move = pl.lit(moves["since"]).search_sorted(keys.KEY, "right").clip(1) - 1
        shared = keys.COURSE.is_in(self._runs["number"].implode())
        pair = pl.when(shared).then(pl.lit(moves["pair"]).gather(move)).otherwise(keys.PAIR)
        return [replace(t, cells=keys.moved(t.cells, pair)) for t in tallies]


def _best(candidates: pl.DataFrame, each: str | list[str], *order: pl.Expr) -> pl.DataFrame:
    """Keep the run that comes first in this order, and of equal ones the earliest."""
    return candidates.sort(*order, "start", nulls_last=True).unique(each, keep="first")
