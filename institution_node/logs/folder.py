"""Reading a data folder: the front door of this package."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from institution_node.logs import enrolments, lists, opt_outs
from institution_node.logs.calendar import coverage
from institution_node.logs.calendar.drafts import DRAFT
from institution_node.logs.calendar.gaps import find_gaps
from institution_node.logs.calendar.runs import Runs
from institution_node.logs.counting import keys
from institution_node.logs.counting.cache import Cache
from institution_node.logs.counting.counts import numbered_counts
from institution_node.logs.counting.events import FAR_OFF, Events
from institution_node.logs.counting.overlap import count_once
from institution_node.logs.counting.tally import Tally, tally
from institution_node.logs.discovery import find_sources, pass_over
from institution_node.logs.enrolments import PAIR
from institution_node.logs.progress import watched
from institution_node.logs.readers import READERS
from institution_node.logs.reading import Reading
from institution_node.logs.tables import FileReport, Logs
from institution_node.memory import reuse_buffers
from institution_node.settings import FILE_NAME, Settings, load_settings
from presentation.failure import BadInput


def load_logs(folder: Path, settings: Settings | None = None, *, cache: Path | None = None) -> Logs:
    """Read everything in a data folder, under its own `institution.toml` unless given settings.

    With a `cache` folder, a file that has not changed since the last load is not parsed again.
    """
    reuse_buffers()
    settings, kept = settings or load_settings(folder), Cache(cache)
    readings, passed = recognise(folder, settings)
    with watched(readings) as shown:
        return _load(folder, settings, kept, shown, passed)


def _load(
    folder: Path,
    settings: Settings,
    kept: Cache,
    readings: Sequence[Reading],
    passed: Sequence[FileReport],
) -> Logs:
    rows = {kind: lists.gather(readings, kind, settings) for kind in lists.COLUMNS}
    kinds = {kind for found in readings for kind in found.lists}
    directory, excluded = keys.Directory(), opt_outs.OptOuts(rows["excluded"])
    listed = enrolments.listed_courses(rows["courses"])
    runs = Runs(listed, directory)
    roster, outcomes = runs.unnamed(rows["roster"]), runs.unnamed(rows["outcomes"])
    breaks = runs.unnamed(rows["breaks" if "breaks" in kinds else "usual_breaks"])

    exports = [Events(found, directory, excluded, settings) for found in readings if found.events]
    kept.expect(exports, settings, excluded.ids)
    tallies = [tally(events, kept) for events in exports]
    _check_activity(folder, tallies, passed)
    active = _active(tallies, directory)
    for table in (roster, outcomes, listed, breaks):
        for column in {*PAIR} & {*table.columns}:
            enrolments.check_spelling(table, active, column)

    notices = pl.concat(t.notices for t in tallies)
    notices = notices.hstack(directory.named(notices["key"] // keys.PAIR_SLOTS))
    outsiders = _outsiders(roster, outcomes, notices, excluded)
    seen = (events.opt_outs_seen for events in exports)
    excluded.warn_of_unmatched(set(excluded.lines(outsiders["learner"]).drop_nulls()).union(*seen))
    staff = keys.PAIR.is_in(active.join(outsiders, on=PAIR)["pair"].implode())
    tallies = [t.without(staff, "staff") for t in tallies]
    tallies, first_day, last_day = _within_export(folder, tallies, settings)
    tallies = count_once(tallies, kept)
    kept.remove_unused()
    files = [*passed, *(t.report() for t in tallies)]
    files += [_report(found, roster, outcomes, outsiders) for found in readings if not found.events]

    roster, outcomes = (
        table.join(outsiders, on=PAIR, how="anti", maintain_order="left")
        for table in (enrolments.with_notices(roster, notices), outcomes)
    )
    tallies, roster, outcomes = runs.divide(tallies, roster, outcomes, last_day)
    active = _active(tallies, directory)
    enrolled = enrolments.enrolments(active, roster, outcomes)
    courses, breaks = enrolments.courses(listed, enrolled), runs.breaks(breaks)
    cells = [t.cells.select("key", "count") for t in tallies]
    del tallies  # their other columns take as much memory again
    counts = numbered_counts(cells, enrolled.with_row_index("enrolment").join(active, on=PAIR))
    inferred = {
        "the list of courses": courses.height > listed.height,
        "the export's first day": True,
        "the export's last day": settings.last_day is None,
        "the gaps in the export": True,
    }
    logs = Logs(
        enrolments=enrolled,
        counts=counts,
        courses=courses,
        breaks=breaks.unique().sort(pl.all()),
        gaps=breaks.clear(),
        first_day=first_day,
        last_day=last_day,
        has_outcomes="outcomes" in kinds,
        inferred=tuple(part for part, was in inferred.items() if was),
        files=tuple(sorted(files, key=lambda report: report.name)),
        later_runs=dict(listed.filter(pl.col("run") != pl.col("course"))["run", "course"].rows()),
    )
    return replace(logs, gaps=find_gaps(logs, last_day_is_whole=settings.last_day is not None))


def recognise(folder: Path, settings: Settings) -> tuple[list[Reading], list[FileReport]]:
    sources, passed = find_sources(folder, settings)
    drafts = [source for source in sources if DRAFT.match(source.path.name)]
    passed += [FileReport(source.name, "not read: a draft") for source in drafts]
    sources = [source for source in sources if source not in drafts]
    readings: list[Reading] = []
    for read in READERS:
        readings += read(sources, settings)
        claimed = {found.source for found in readings}
        sources = [source for source in sources if source not in claimed]
    readings.sort(key=lambda found: found.source.name)
    return readings, [*passed, *map(pass_over, sources)]


def _check_activity(folder: Path, tallies: Sequence[Tally], passed: Sequence[FileReport]) -> None:
    if not tallies:
        unread = f" Not recognised: {', '.join(f.name for f in passed[:5])}." if passed else ""
        raise BadInput(
            f"{folder} holds no activity. Add an export, such as a CSV file with the columns "
            f"learner, course, time and action.{unread}"
        )


def _active(tallies: Sequence[Tally], directory: keys.Directory) -> pl.DataFrame:
    """Give each active `pair` with its `learner`, `course`, and `first` and `last` day."""
    cells = pl.concat(t.cells.lazy().select(pair=keys.PAIR, day=keys.DAY) for t in tallies)
    spans = cells.group_by("pair").agg(first=pl.min("day"), last=pl.max("day"))
    pairs = spans.collect(engine="streaming")
    return directory.named(pairs["pair"]).hstack(pairs.drop("pair"))


def _outsiders(
    roster: pl.DataFrame, outcomes: pl.DataFrame, notices: pl.DataFrame, excluded: opt_outs.OptOuts
) -> pl.DataFrame:
    """Give the `learner`, `course` and `reason` of every enrolment that is to be left out."""
    listed = pl.concat(table.select(PAIR) for table in (roster, outcomes))
    leavers = listed.filter(excluded.lines(listed["learner"]).is_not_null())
    noticed = notices.filter(notice="staff").join(roster, on=PAIR, how="anti")
    staff = pl.concat(table.select(PAIR) for table in (roster.filter("role"), noticed))
    reasons = {opt_outs.REASON: leavers, "staff": staff}
    everyone = pl.concat(pairs.with_columns(reason=pl.lit(why)) for why, pairs in reasons.items())
    return everyone.unique(PAIR, keep="first")


def _within_export(
    folder: Path, tallies: list[Tally], settings: Settings
) -> tuple[list[Tally], date, date]:
    if settings.last_day:
        tallies = [t.without(keys.DAY.gt(settings.last_day), "after last_day") for t in tallies]
    days = pl.concat(t.cells.lazy().select(date=keys.DAY) for t in tallies)
    daily = days.group_by("date").len().collect(engine="streaming")
    if daily.is_empty():
        reasons = ", ".join(sum((t.left_out for t in tallies), Counter[str]()))
        cause = f"every row is left out ({reasons})" if reasons else "its exports have no rows"
        raise BadInput(f"{folder} holds no activity: {cause}. Check the exports and {FILE_NAME}.")
    first, last = coverage.span(daily, date.today())
    last = settings.last_day or last
    return [t.without(~keys.DAY.is_between(first, last), FAR_OFF) for t in tallies], first, last


def _report(
    found: Reading, roster: pl.DataFrame, outcomes: pl.DataFrame, outsiders: pl.DataFrame
) -> FileReport:
    own = (outcomes if "outcomes" in found.lists else roster).filter(place=found.source.place)
    dropped = Counter(own.join(outsiders, on=PAIR)["reason"].sort())
    kept = max(map(len, found.lists.values()), default=0) - dropped.total()
    return FileReport(
        found.source.name, found.format, kept, dict(dropped + Counter(found.left_out))
    )
