"""What the tables dumped from an LMS's database share: escapes, null marks and times in UTC."""

from collections.abc import Iterator, Sequence

import polars as pl

from institution_node.logs.files.containers import Escaped, JsonLines
from institution_node.logs.files.source import Header, Source, Table
from institution_node.logs.values import cells
from institution_node.logs.values.times import Clock
from institution_node.settings import Settings

# Canvas Data 2 groups a row's columns, as nested objects or as prefixes of the headings.
_GROUPS = ("key", "value", "meta")


def table(source: Source, names: Sequence[str]) -> Table:
    """Find the columns with these names, whether or not they have a group's prefix."""
    if isinstance(source, JsonLines):
        source = JsonLines(source.path, source.name, source.head, _GROUPS)
    return source.table({name: [name, f"key.{name}", f"value.{name}"] for name in names})


def batches(found: Table, names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Give rows that are not empty, with `row`, `fault` and each of these columns.

    Cells are trimmed text, or null if the file lacks them.
    """
    found = _completed(found, names)
    place = found.source.place
    for batch in found.batches():
        columns = {
            name: _cells(batch[name], place) if name in batch.columns else pl.lit(None, pl.String)
            for name in (*names, "fault")
        }
        rows = batch.select("row", **columns)
        yield rows.filter(pl.any_horizontal(pl.col(*columns).is_not_null()))


def whole(found: Table, names: Sequence[str]) -> pl.DataFrame:
    """Give all the rows of a small table, with the `place` that they came from."""
    nothing = pl.DataFrame(schema={"row": pl.UInt32} | dict.fromkeys((*names, "fault"), pl.String))
    rows = pl.concat([nothing, *batches(found, names)])
    return rows.with_columns(place=pl.lit(found.source.place))


def utc(times: pl.Series, place: str, settings: Settings) -> pl.Series:
    """Read times that are in UTC even where a database's export has dropped the zone."""
    clock = Clock(place, settings.model_copy(update={"time_zone": "UTC"}), lambda: [times])
    return clock.local(times).dt.replace_time_zone("UTC")


def _cells(column: pl.Series, place: str) -> pl.Series:
    if not column.dtype.is_float():
        if column.dtype == pl.String and column.str.contains(r"^(?:-?\d+|[\w/\\:-]{5,})$").all():
            return column  # nearly always, and much quicker
        column = cells.present(column)
    return cells.ids(column, place)


def _completed(found: Table, names: Sequence[str]) -> Table:
    """Give a table that can read the whole dump, and not only what its first rows show."""
    source, header = found.source, found.header
    if isinstance(source, JsonLines):  # a null may be left out, so any column can come late
        prefix = "value." if any(key.startswith("key.") for key in header.cells) else ""
        keys = [
            header.cells[found.columns[n]] if found.has(n) else n if "." in n else prefix + n
            for n in names
        ]
        return Table(source, Header(tuple(keys)), {name: at for at, name in enumerate(names)})
    if header.separator == "\t" and '\t"' not in source.head:
        return Table(Escaped(source, quote=None), header, found.columns)
    if "\\\\event\\\\" in source.head:
        return Table(Escaped(source, quote='"'), header, found.columns)
    return found
