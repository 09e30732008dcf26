"""Who is enrolled in what, from the activity, the roster and the outcomes."""

import polars as pl

from institution_node.logs.lists import refuse

PAIR = ["learner", "course"]
_SHORTEST_RUN = 7


def loosely(column: str) -> pl.Expr:
    """An id as it may be after a spreadsheet or a typist has had it."""
    return pl.col(column).str.normalize("NFKC").str.to_lowercase().str.strip_chars_start("0")


def check_spelling(listed: pl.DataFrame, active: pl.DataFrame, column: str) -> None:
    """Refuse ids that lost their zeros or their case: each would become a second, silent one."""
    listed = listed.drop_nulls(column)
    if listed.is_empty():
        return
    unlisted = active.join(listed, on=column, how="anti").select(loose=loosely(column))
    silent = listed.join(active, on=column, how="anti", maintain_order="left")
    refuse(
        silent.filter(loosely(column).is_in(unlisted["loose"].implode())),
        f"the {column} differs from one in the activity only by leading zeros or letter case. "
        "Export the file again with its ids as text, spelled as in the activity.",
    )


def with_notices(roster: pl.DataFrame, notices: pl.DataFrame) -> pl.DataFrame:
    """Give the roster's rows and one for each notice, with `enrolled` and `withdrawn` as times."""
    time = pl.Datetime("ms")
    listed = roster.with_columns(
        pl.col("enrolled").cast(time),
        pl.col("withdrawn").cast(time) + pl.duration(seconds=86_399, time_unit="ms"),
    )
    facts = {f: pl.when(pl.col("notice") == f).then("time") for f in ("enrolled", "withdrawn")}
    stated = notices.filter(pl.col("notice") != "staff").select(*PAIR, **facts)
    return pl.concat([listed, stated], how="diagonal")


def enrolments(active: pl.DataFrame, roster: pl.DataFrame, outcomes: pl.DataFrame) -> pl.DataFrame:
    """Give one row for each learner and course that any of the three has."""
    labels = outcomes.drop_nulls("dropout")
    refuse(
        labels.filter(pl.col("dropout") != pl.col("dropout").first().over(PAIR)),
        "this enrolment in {course} has the opposite outcome in an earlier row or file. "
        "Keep the right one.",
    )
    # Several rows are sections, successive exports or a return after withdrawing.
    enrolled, withdrawn = pl.col("enrolled"), pl.col("withdrawn")
    # Leaving and joining at one moment is a move between sections if the learner carries on.
    moved = (enrolled.max() == withdrawn.max()) & (pl.max("last") > withdrawn.max().dt.date())
    returned = (enrolled.max() > withdrawn.max()) | moved
    # Whoever leaves before joining had joined at some time that is not known.
    veteran = (withdrawn.min() < enrolled.min()) | (
        moved & (pl.min("first") < enrolled.min().dt.date())
    )
    dates = (
        roster.join(active, on=PAIR, how="left")
        .group_by(PAIR)
        .agg(
            enrolled=pl.when(~veteran.fill_null(False)).then(enrolled.min().dt.date()),
            withdrawn=pl.when(~returned.fill_null(False)).then(withdrawn.max().dt.date()),
            listed=pl.lit(True),
        )
    )
    return (
        pl.concat(table.select(PAIR) for table in (active, roster, outcomes))
        .unique()
        .join(dates, on=PAIR, how="left")
        .join(labels.select(*PAIR, "dropout").unique(), on=PAIR, how="left")
        .select(pl.exclude("listed"), pl.col("listed").fill_null(False))
        .sort("course", "learner")
    )


def listed_courses(rows: pl.DataFrame) -> pl.DataFrame:
    """Give one row for each run of each listed course, with the `run`'s name and its `title`.

    The first run is named by the course's id, so that a name stays when a later run is added.
    """
    rows = rows.with_columns(pl.col("start").fill_null(pl.min("start").over("course")))
    for fact, among in (("end", ["course", "start"]), ("family", "course"), ("subject", "course")):
        first = pl.col(fact).drop_nulls().first().over(among)
        refuse(
            rows.filter(pl.col(fact) != first),
            f"{{course}} has another {fact} in an earlier row or file. Keep the right one.",
        )
        rows = rows.with_columns(first)
    runs = rows.unique(["course", "start"], keep="first").sort("course", "start")
    start, title = pl.col("start"), pl.format("{} from {}", "course", "start")
    # Two files that overlap, or two rows with one end, are more likely to disagree about one run.
    end, place = pl.col("end"), pl.col("place")
    overlaps = (start <= end.shift()) & ((place != place.shift()) | (end == end.shift()))
    refuse(
        runs.filter((overlaps | (start.diff().dt.total_days() < _SHORTEST_RUN)).over("course")),
        "{course} has another start in another row or file. Keep the right one. If these are "
        "two runs, list both in one file, each with its own end.",
    )
    return runs.with_columns(
        title=title,
        run=pl.when(pl.col("course").is_first_distinct()).then("course").otherwise(title),
        end=pl.col("end").fill_null(start.shift(-1).over("course") - pl.duration(days=1)),
        family=pl.coalesce("family", "course"),
    )


def courses(listed: pl.DataFrame, enrolled: pl.DataFrame) -> pl.DataFrame:
    """Give one row for each run that is listed and each other course that has an enrolment."""
    return (
        listed.select(pl.col("run").alias("course"), "start", "end", "family", "subject")
        .join(enrolled.select("course").unique(), on="course", how="full", coalesce=True)
        .with_columns(family=pl.coalesce("family", "course"))
        .sort("course")
    )
