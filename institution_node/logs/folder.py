"""Reading a data folder: the front door of this package."""

from collections import Counter
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import polars as pl

from institution_node.logs import coverage, enrolments, keys, lists, opt_outs
from institution_node.logs.counts import attendance, numbered_counts
from institution_node.logs.discovery import find_sources, pass_over
from institution_node.logs.enrolments import PAIR
from institution_node.logs.events import FAR_OFF, Events
from institution_node.logs.overlap import count_once
from institution_node.logs.readers import READERS
from institution_node.logs.reading import Reading
from institution_node.logs.tables import FileReport, Logs
from institution_node.logs.tally import Tally, tally
from institution_node.settings import FILE_NAME, Settings, load_settings
from presentation.failure import BadInput


def load_logs(folder: Path, settings: Settings | None = None) -> Logs:
    """Read everything in a data folder, under its own `institution.toml` unless given settings."""
    settings = settings or load_settings(folder)
    readings, passed = _recognise(folder, settings)
    rows = {kind: lists.gather(readings, kind, settings) for kind in lists.COLUMNS}
    directory = keys.Directory()
    excluded = opt_outs.OptOuts(rows["excluded"])
    tallies = [tally(Events(r, directory, excluded, settings)) for r in readings if r.events]
    _check_activity(folder, tallies, passed)

    active = _active(tallies, directory)
    for kind in ("roster", "outcomes", "courses", "breaks"):
        for column in {*PAIR} & {*rows[kind].columns}:
            enrolments.check_spelling(rows[kind], active, column)
    notices = pl.concat(t.notices for t in tallies)
    notices = notices.hstack(directory.named(notices["key"] // keys.PAIR_SLOTS))
    outsiders = _outsiders(rows["roster"], rows["outcomes"], notices, excluded)
    seen = (t.events.opt_outs_seen for t in tallies)
    excluded.warn_of_unmatched(set(excluded.lines(outsiders["learner"]).drop_nulls()).union(*seen))
    for (reason,), pairs in active.join(outsiders, on=PAIR).group_by("reason"):
        tallies = [t.without(keys.PAIR.is_in(pairs["pair"].implode()), reason) for t in tallies]
    tallies, first_day, last_day = _within_export(folder, tallies, settings)
    tallies = count_once(tallies)

    active = _active(tallies, directory)
    roster, outcomes = (
        table.join(outsiders, on=PAIR, how="anti", maintain_order="left")
        for table in (enrolments.with_notices(rows["roster"], notices), rows["outcomes"])
    )
    enrolled = enrolments.enrolments(active, roster, outcomes)
    courses = enrolments.courses(rows["courses"], enrolled)
    kinds = {kind for found in readings for kind in found.lists}
    breaks = rows["breaks" if "breaks" in kinds else "usual_breaks"].select(
        "start", "end", "course"
    )
    breaks = breaks.unique().sort(pl.all())
    files = [*passed, *(t.report() for t in tallies)]
    files += [
        _report(found, rows["roster"], rows["outcomes"], outsiders)
        for found in readings
        if not found.events
    ]
    cells = [t.cells.select("key", "count") for t in tallies]
    del tallies  # their other columns take as much memory again
    counts = numbered_counts(cells, enrolled.with_row_index("enrolment").join(active, on=PAIR))
    gaps = coverage.gaps(attendance(counts, enrolled), courses, breaks, first_day, last_day)
    inferred = {
        "the list of courses": courses.height > rows["courses"]["course"].n_unique(),
        "the export's first day": True,
        "the export's last day": settings.last_day is None,
        "the gaps in the export": True,
    }
    return Logs(
        enrolments=enrolled,
        counts=counts,
        courses=courses,
        breaks=breaks,
        gaps=gaps,
        first_day=first_day,
        last_day=last_day,
        has_outcomes="outcomes" in kinds,
        inferred=tuple(part for part, was in inferred.items() if was),
        files=tuple(sorted(files, key=lambda report: report.name)),
    )


def _recognise(folder: Path, settings: Settings) -> tuple[list[Reading], list[FileReport]]:
    sources, passed = find_sources(folder, settings)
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
