"""XuetangX's dropout data. Its `course_info.csv` is a plain table of courses."""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from institution_node.logs.files.source import Source, Table
from institution_node.logs.readers.kdd import outcomes, owners_of
from institution_node.logs.reading import Reading
from institution_node.logs.values import cells
from institution_node.settings import Settings

_OWNERS = {"id": ["enroll_id"], "learner": ["username"], "course": ["course_id"]}
_LOG = _OWNERS | {"time": ["time"], "action": ["action"], "detail": ["object"]}
_TRUTH = {"id": ["enroll_id"], "dropout": ["truth"]}


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    logs = [t for source in sources if (t := source.table(_LOG)).has(*_OWNERS, "time", "action")]
    for log in logs:
        yield Reading(log.source, "XuetangX log", events=partial(_events, log))
    truths = [t for source in sources if (t := source.table(_TRUTH)).has(*_TRUTH)]
    if truths and logs:
        # Only the logs say whose an enrolment is.
        seen = [
            _owners(batch, log) for log in logs for batch in log.source.table(_OWNERS).batches()
        ]
        owners = owners_of(pl.concat(seen), logs[0].source)
        for truth in truths:
            yield outcomes(truth, owners, "XuetangX labels")


def _owners(batch: pl.DataFrame, log: Table) -> pl.DataFrame:
    if "fault" in batch.columns:
        batch = batch.filter(pl.col("fault").is_null())
    distinct = batch.select(*_OWNERS).unique()
    ids = distinct.select(cells.ids(column, log.source.place) for column in distinct)
    return ids.with_columns(learner=pl.coalesce("learner", "id"))


def _events(log: Table) -> Iterator[pl.DataFrame]:
    for batch in log.batches():
        yield batch.with_columns(learner=pl.coalesce("learner", "id"))
