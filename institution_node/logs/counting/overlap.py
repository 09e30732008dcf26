"""Counting an event once, however many exports hold it.

An event counts as often as the file that has it most often. Keeping every event to compare would
take too much memory, so files are compared by their daily digests, and only the days on which
they differ are read again, unless the cache has those too.
"""

from collections.abc import Sequence

import polars as pl

from institution_node.logs.counting import keys
from institution_node.logs.counting.cache import Cache, Entry
from institution_node.logs.counting.tally import Tally

REPEATED = "also in another file"
EVENTS_PER_PASS = 6_000_000


def count_once(tallies: Sequence[Tally], cache: Cache) -> list[Tally]:
    """Take out of each file's counts what another file accounts for."""
    if len(tallies) == 1:
        return list(tallies)
    tallies = _without_summaries(tallies)
    numbered = [t.cells.with_columns(file=pl.lit(n, pl.UInt32)) for n, t in enumerate(tallies)]
    shared = [part.filter(keys.KEY.is_duplicated()) for part in keys.slices(numbered)]
    if not any(map(len, shared)):
        return list(tallies)
    distinct = pl.concat(part.unique(["key", "count", "digest"], keep="first") for part in shared)
    differs = distinct["key"].is_duplicated()
    disputed = distinct.filter(differs)
    passes = int(disputed["rows"].sum()) // EVENTS_PER_PASS + 1
    shares = disputed.group_by(share=(keys.KEY % keys.PAIR_SLOTS).hash() % passes)
    settled = pl.concat(
        [distinct.filter(~differs), *(_compare(s, tallies, cache) for _, s in shares)]
    )
    kept = settled.partition_by("file", as_dict=True, include_key=False)
    result = list(tallies)
    for (file,), cells in pl.concat(shared).select("key", "file").group_by("file"):
        own = tallies[file].cells.join(cells, on="key", how="anti")
        result[file] = tallies[file].keeping(
            pl.concat([own, kept.get((file,), own.clear())]), REPEATED
        )
    return result


def _compare(disputed: pl.DataFrame, tallies: Sequence[Tally], cache: Cache) -> pl.DataFrame:
    """Read these cells' events again, and give each to the file that has it most often."""
    events = pl.concat(
        _events(tallies[file], cells["key"], cache).with_columns(file=pl.lit(file, pl.UInt32))
        for (file,), cells in disputed.group_by("file")
    )
    return pl.concat(
        part.sort("count", "file", descending=[True, False])
        .unique(["key", "mark"], keep="first")
        .group_by("key", "file")
        .agg(pl.col("count", "rows").sum())
        .with_columns(digest=0)
        .select(disputed.columns)
        .cast(disputed.schema)
        for part in keys.slices([events])
    )


def _events(tally: Tally, wanted: pl.Series, cache: Cache) -> pl.DataFrame:
    def read() -> Entry:
        chosen = keys.KEY.is_in(wanted.implode())
        events = pl.concat(tally.events.each(lambda batch: batch.events.filter(chosen)))
        return Entry([events.group_by("key", "mark").agg(pl.col("count").sum(), rows=pl.len())])

    # The entry is named by ids, since the numbers in a key last for only one load.
    named = tally.events.directory.named(wanted // keys.PAIR_SLOTS)
    hashes = named.select("learner", "course", wanted % keys.PAIR_SLOTS).hash_rows()
    return cache.entry(tally.events, format(hashes.bitwise_xor(), "x"), read).tables[0]


def _without_summaries(tallies: Sequence[Tally]) -> list[Tally]:
    """Let a file of daily counts speak only for the days that the logs themselves do not."""
    logs = [t.cells for t in tallies if not t.events.reading.is_summary]
    if len(logs) in (0, len(tallies)):
        return list(tallies)
    days = pl.concat(cells.select(keys.PAIR_DAY.unique()) for cells in logs).to_series()
    result = []
    for tally in tallies:
        if tally.events.reading.is_summary:
            # Counts made from these logs may be a day off, if the time zone has been set since.
            # That is judged for each enrolment, so that no learner's rows decide for another's.
            near = keys.PAIR_DAY.is_in(pl.concat([days - 1, days, days + 1]).implode())
            covered = keys.PAIR_DAY.is_in(days.implode()) | (near & near.all().over(keys.PAIR))
            tally = tally.without(covered, REPEATED)
        result.append(tally)
    return result
