"""KDD Cup 2015. Its `date.csv` is a plain table of courses, and is left to that reader."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from institution_node.logs.files.source import Header, Source, Table
from institution_node.logs.reading import Reading
from institution_node.logs.values import cells
from institution_node.logs.values.numbering import EachDistinct
from institution_node.settings import Settings
from presentation.failure import BadInput

_ENROLMENTS = {"id": ["enrollment_id"], "learner": ["username"], "course": ["course_id"]}
_LOG = {"id": ["enrollment_id"], "time": ["time"], "action": ["event"], "detail": ["object"]}
_TRUTH = {"id": ["enrollment_id"], "dropout": ["dropout", "truth", "label"]}
_OBJECTS = {column: [column] for column in ("course_id", "module_id", "category", "children")}


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    logs = [
        log
        for source in sources
        if (log := source.table(_LOG)).has("id", "time", "action")
        and not source.table(_ENROLMENTS).has("course")
    ]
    rosters, paths = [], []
    for source in sources:
        if source.table(_OBJECTS).has(*_OBJECTS):
            yield Reading(source, "not read: KDD Cup 2015 course objects")
        elif logs and (enrolments := source.table(_ENROLMENTS)).has(*_ENROLMENTS):
            # Privacy is promised to a person, so an enrolment stands in only for a missing name.
            roster = with_ids(enrolments).with_columns(learner=pl.coalesce("learner", "id"))
            rosters.append(roster)
            paths.append(source.path)
            yield Reading(source, "KDD Cup 2015 enrolments", lists={"roster": roster})
    if not logs:
        return
    if not rosters:
        raise BadInput(
            f"{logs[0].source.place} names enrolments, and no file says whose they are. "
            "Add enrollment_train.csv, with the columns enrollment_id, username and course_id."
        )
    owners = owners_of(pl.concat(rosters), logs[0].source)
    for log in logs:
        events = partial(_events, log, owners)
        yield Reading(log.source, "KDD Cup 2015 log", events, depends_on=tuple(paths))
    for source in sources:
        if "truth" in source.words:
            yield outcomes(_truth(source), owners, "KDD Cup 2015 labels")


def with_ids(table: Table) -> pl.DataFrame:
    """Read a small table, with its enrolment, learner and course ids as text."""
    frame = table.read()
    columns = [column for column in _ENROLMENTS if table.has(column)]
    return frame.with_columns(cells.ids(frame[c], table.source.place).alias(c) for c in columns)


def owners_of(enrolments: pl.DataFrame, source: Source) -> pl.DataFrame:
    """Give each enrolment id's one learner and course."""
    owners = enrolments.select("id", "learner", "course").drop_nulls().unique()
    if owners["id"].is_duplicated().any():
        raise BadInput(
            f"{source.path.parent}: one enrolment id stands for two learners or courses. "
            "Keep each release of the data set in a data folder of its own."
        )
    return owners


def outcomes(truth: Table, owners: pl.DataFrame, name: str) -> Reading:
    """Turn labels by enrolment id into outcomes."""
    labels = with_ids(truth)
    known = labels.join(owners, on="id", maintain_order="left")
    unknown = labels.height - known.height
    if unknown > known.height:
        raise BadInput(
            f"{truth.source.place}: most of its enrolment ids are in no other file. "
            "Add the files that it labels, or move it out of the folder."
        )
    left_out = {"unknown enrolment": unknown}
    return Reading(truth.source, name, lists={"outcomes": known}, left_out=left_out)


def _truth(source: Source) -> Table:
    """The published labels have no header, but a copy may have been given one."""
    table = source.table(_TRUTH)
    if table.has(*_TRUTH):
        return table
    for header in source.headers:
        if len(header.cells) > 1 and header.cells[0].strip().removesuffix(".0").isdigit():
            unnamed = Header(tuple(_TRUTH), header.row - 1, header.separator)
            return Table(source, unnamed, {"id": 0, "dropout": 1})
    raise BadInput(f"{source.place} should have an enrolment id and 0 or 1 on each line.")


def _events(log: Table, owners: pl.DataFrame) -> Iterator[pl.DataFrame]:
    ids = EachDistinct(partial(cells.ids, place=log.source.place))
    for batch in log.batches():
        unknown = pl.col("id").is_not_null() & pl.col("course").is_null()
        yield (
            batch.with_columns(id=ids(batch["id"]))
            .join(owners, on="id", how="left", maintain_order="left")
            .with_columns(
                fault=pl.coalesce(
                    pl.col("^fault$"), pl.when(unknown).then(pl.lit("an unknown enrolment"))
                )
            )
        )
