"""What the tables dumped from an LMS's database share: escapes, null marks and repeated rows."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

import polars as pl

from institution_node.logs import cells, text
from institution_node.logs.source import Header, Source, Table
from institution_node.logs.times import Clock
from institution_node.settings import Settings

# Canvas Data 2 groups a row's columns, as nested objects or as prefixes of the headings.
_GROUPS = ("key", "value", "meta")


def table(source: Source, names: Sequence[str]) -> Table:
    """Find the columns with these names, whether or not they have a group's prefix."""
    headings = {name: [name, f"key.{name}", f"value.{name}"] for name in names}
    if keys := _keys(source.head):
        source = _Objects(source, keys)
    return source.table(headings)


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


def first_of(cases: Mapping[str, pl.Expr]) -> pl.Expr:
    """Give the name of the first case that holds for each row."""
    return pl.coalesce(pl.when(test).then(pl.lit(name)) for name, test in cases.items())


class Repeats:
    """Spots the rows that a file has already had, in 8 bytes for each."""

    def __init__(self) -> None:
        self._runs: list[pl.Series] = []  # sorted, and each over twice as long as the next

    def among(self, rows: pl.DataFrame) -> pl.Series:
        hashes = rows.hash_rows()
        repeated = ~hashes.is_first_distinct()
        for run in self._runs:
            repeated |= run.gather(run.search_sorted(hashes).clip(0, len(run) - 1)) == hashes
        new = hashes.filter(~repeated)
        while self._runs and len(self._runs[-1]) <= 2 * len(new):
            new = pl.concat([self._runs.pop(), new])
        self._runs += [new.sort()] if len(new) else []
        return repeated


def _cells(column: pl.Series, place: str) -> pl.Series:
    if not column.dtype.is_float():
        if column.dtype == pl.String and column.str.contains(r"^(?:-?\d+|[\w/\\:-]{5,})$").all():
            return column  # nearly always, and much quicker
        column = cells.present(column)
    return cells.ids(column, place)


def _completed(found: Table, names: Sequence[str]) -> Table:
    """Give a table that can read the whole dump, and not only what its first rows show."""
    source, header = found.source, found.header
    if isinstance(source, _Objects):  # a null may be left out, so any column can come late
        prefix = "value." if any(key.startswith("key.") for key in header.cells) else ""
        keys = [
            header.cells[found.columns[n]] if found.has(n) else n if "." in n else prefix + n
            for n in names
        ]
        return Table(source, Header(tuple(keys)), {name: at for at, name in enumerate(names)})
    if header.separator == "\t" and '\t"' not in source.head:
        return Table(_Escaped(source, quote=None), header, found.columns)
    if "\\\\event\\\\" in source.head:
        return Table(_Escaped(source, quote='"'), header, found.columns)
    return found


@lru_cache(maxsize=8)
def _keys(head: str) -> tuple[str, ...]:
    """Give the keys of JSON lines, or none for any other text."""
    keys: dict[str, object] = {}
    for line in head.split("\n"):
        if line.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                for key, value in json.loads(line).items():
                    nested = key in _GROUPS and isinstance(value, dict)
                    keys |= {f"{key}.{name}": 0 for name in value} if nested else {key: 0}
    return tuple(keys)


class _View(Source):
    """Another way to read a text file."""

    def __init__(self, source: Source) -> None:
        super().__init__(source.path, source.name)
        self._source = source

    @property
    def headers(self) -> Sequence[Header]:
        return self._source.headers

    @property
    def head(self) -> str:
        return self._source.head


class _Escaped(_View):
    """Text as databases write it, where a backslash and not a quotation mark protects a cell."""

    def __init__(self, source: Source, quote: str | None) -> None:
        super().__init__(source)
        self._quote = quote

    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        width, skip = len(header.cells), header.row
        names = (header.separator.join(map(str, range(width + 1))) + "\n").encode()
        for block in text.blocks(self.path):
            *above, block = block.split(b"\n", skip)
            skip -= len(above)
            if b"\\" in block:  # no column that is read has these characters, bar event names
                block = block.replace(b"\\\\", b"/")
                for character in ('"', "\r", "\n", header.separator):
                    block = block.replace(f"\\{character}".encode(), b" ")
            rows = pl.scan_csv(
                names + block,
                separator=header.separator,
                quote_char=self._quote,
                infer_schema=False,
                truncate_ragged_lines=True,
            )
            spill = pl.col(str(width)).str.strip_chars() != ""
            yield rows.select(
                **{name: pl.col(str(at)) for name, at in columns.items()},
                fault=pl.when(spill).then(pl.lit("more cells than the header has")),
            ).collect()


class _Objects(_View):
    """JSON lines, in which `value.url` is the `url` of the object `value`."""

    def __init__(self, source: Source, keys: tuple[str, ...]) -> None:
        super().__init__(source)
        self._header = Header(keys)

    @property
    def headers(self) -> list[Header]:
        return [self._header]

    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        keys = {name: header.cells[at] for name, at in columns.items()}
        flat = [key for key in keys.values() if "." not in key or f'"{key}"' in self.head]
        schema: dict[str, pl.DataType] = dict.fromkeys(flat, pl.String())
        nested = [key.split(".", 1) for key in keys.values() if key not in flat]
        groups = list(dict.fromkeys(group for group, _ in nested))
        for group in groups:
            schema[group] = pl.Struct({name: pl.String for g, name in nested if g == group})
        for block in text.blocks(self.path):
            faults = pl.Series([None], dtype=pl.String)
            try:
                rows = pl.read_ndjson(block, schema=schema)
            except pl.exceptions.ComputeError:  # slower, but a broken line costs only itself
                lines = pl.Series(block.decode().split("\n")[:-1]).str.strip_chars()
                sound = lines.str.starts_with("{") & lines.str.json_path_match("$").is_not_null()
                rows = pl.read_ndjson(
                    lines.set(~sound, "{}").str.join("\n")[0].encode(), schema=schema
                )
                faults = pl.select(
                    first_of({"not a JSON object": pl.lit(~sound & (lines != ""))})
                ).to_series()
            rows = rows.unnest(groups, separator=".") if groups else rows
            yield rows.select(
                **{name: pl.col(key) for name, key in keys.items()},
                fault=faults if len(faults) > 1 else pl.lit(faults[0], pl.String),
            )
