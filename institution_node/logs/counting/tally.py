"""One file's daily counts, and the account of its rows."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from institution_node.logs.counting import keys
from institution_node.logs.counting.cache import Cache, Entry
from institution_node.logs.counting.events import FAR_OFF, Batch, Events
from institution_node.logs.files.threads import in_order
from institution_node.logs.tables import FileReport
from presentation.failure import BadInput

logger = logging.getLogger(__name__)

MAX_FAULTY_SHARE = 0.05
FEW_FAULTS = 2  # A short log is allowed so many, as its first and last lines may be cut.
MAX_UNMAPPED_NAMES = 1000

_SAMPLING = 64
_SCHEMA = pl.Schema({"key": pl.UInt64, "count": pl.UInt32, "rows": pl.UInt32, "digest": pl.UInt32})
_NOTICES = pl.Schema({"notice": pl.String(), "key": pl.UInt64(), "time": pl.Datetime("ms")})


@dataclass(frozen=True)
class Tally:
    """`cells` has, for each `key`, its `count`, the `rows` behind it and a `digest` of those."""

    events: Events
    cells: pl.DataFrame
    notices: pl.DataFrame
    left_out: Counter[str]
    unmapped: Counter[str]

    def without(self, unwanted: pl.Expr, reason: str) -> "Tally":
        chosen = self.cells.lazy().select(unwanted).collect(engine="streaming").to_series()
        return self.keeping(self.cells.filter(~chosen), reason) if chosen.any() else self

    def keeping(self, cells: pl.DataFrame, reason: str) -> "Tally":
        lost = Counter({reason: _rows(self.cells) - _rows(cells)})
        return replace(self, cells=cells, left_out=self.left_out + lost)

    def report(self) -> FileReport:
        found = self.events.reading
        left_out, unmapped = dict(self.left_out.most_common()), dict(self.unmapped.most_common())
        return FileReport(found.source.name, found.format, _rows(self.cells), left_out, unmapped)


def tally(events: Events, cache: Cache) -> Tally:
    """Count a file's events by day. A few faulty rows are skipped, and many are an error."""
    entry = cache.entry(events, "days", lambda: _counted(events))
    (cells, notices), facts = entry.tables, entry.facts
    events.opt_outs_seen.update(facts["opt_outs"])
    if facts["faulty"]:
        logger.warning(
            "%s: %d of its %d rows cannot be used and are left out.",
            events.reading.source.place,
            facts["faulty"],
            facts["rows"],
        )
    return Tally(events, cells, notices, Counter(facts["left_out"]), Counter(facts["unmapped"]))


def _counted(events: Events) -> Entry:
    parts, notices = [pl.DataFrame(schema=_SCHEMA)], [pl.DataFrame(schema=_NOTICES)]
    left_out: Counter[str] = Counter()
    unmapped: Counter[str] = Counter()
    faulty, example, merge_at = 0, "", 8 * keys.SLICE_ROWS
    for batch in events.each(_by_day):
        parts.append(batch.events)
        notices.append(batch.notices)
        left_out.update(batch.left_out)
        unmapped = Counter(dict((unmapped + batch.unmapped).most_common(MAX_UNMAPPED_NAMES)))
        faulty, example = faulty + batch.faulty, example or batch.example
        if sum(map(len, parts)) > merge_at:  # an unsorted file repeats its keys in every batch
            parts = _merged(parts)
            merge_at = max(merge_at, 2 * sum(map(len, parts)))
    cells = pl.concat(_merged(parts))
    place, total = events.reading.source.place, _rows(cells) + left_out.total()
    if faulty > max(MAX_FAULTY_SHARE * total, min(FEW_FAULTS, total // 5)):
        raise BadInput(
            f"{place}: {faulty:,} of its {total:,} rows cannot be used, the first being "
            f"{example}. Correct or remove them, or export the file again."
        )
    if 2 * left_out[FAR_OFF] > total:
        raise BadInput(f"{place}: most of its times are not between 1990 and 2089. Correct them.")
    facts = {
        "rows": total,
        "faulty": faulty,
        "left_out": dict(sorted(left_out.items())),
        "unmapped": dict(sorted(unmapped.items())),
        "opt_outs": sorted(events.opt_outs_seen),
    }
    return Entry([cells, pl.concat(notices).unique()], facts)


def _by_day(batch: Batch) -> Batch:
    digest = pl.col("mark").cast(pl.UInt32, wrap_numerical=True) * pl.col("count")
    cells = batch.events.select("key", "count", rows=pl.lit(1, pl.UInt32), digest=digest)
    return replace(batch, events=keys.summed(cells))


def _merged(parts: list[pl.DataFrame]) -> list[pl.DataFrame]:
    """Add up sorted parts, a range of keys at a time, since sorting takes much memory."""
    sample = pl.concat(part["key"].gather_every(_SAMPLING) for part in parts).sort()
    bounds = sample.gather_every(keys.SLICE_ROWS // _SAMPLING + 1)[1:]
    edges = [[0, *part["key"].search_sorted(bounds), part.height] for part in parts]
    ranges = (
        pl.concat(p[at[n] : at[n + 1]] for p, at in zip(parts, edges, strict=True))
        for n in range(len(bounds) + 1)
    )
    return list(in_order(keys.summed, ranges))


def _rows(cells: pl.DataFrame) -> int:
    return int(cells["rows"].sum())
