"""The containers that tables come in: delimited text, JSON lines, Parquet and workbooks."""

import csv
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from gzip import GzipFile
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import fastexcel
import polars as pl

from institution_node.logs.files import text
from institution_node.logs.files.source import Header, Source, reading
from presentation.failure import BadInput

HEAD_BYTES = 1 << 16
HEAD_ROWS = 30
BATCH_ROWS = 500_000
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".ods"}


def open_sources(path: Path, name: str) -> list[Source]:
    """Open a file as what its first bytes say it is. A workbook gives a source for each sheet."""
    with reading(path):
        with text.unpacked(path) as file:
            magic = file.read(4)
        suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
        if magic == b"PAR1" or path.suffix.lower() == ".parquet":
            return [Parquet(path, name)]
        if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") and suffixes & {
            *WORKBOOK_SUFFIXES,
            ".csv",
        }:
            return _sheets(path, name)
        head = next(text.chunks(path, HEAD_BYTES), b"")[:HEAD_BYTES].decode(errors="ignore")
        if "\0" in head[:20]:
            raise UnicodeError("it is not UTF-8, UTF-16 or Windows-1252 text")
        lines = JsonLines(path, name, head)
        return [lines if lines.headers[0].cells else Delimited(path, name, head)]


class _Text(Source):
    def __init__(self, path: Path, name: str, head: str) -> None:
        super().__init__(path, name)
        self._head = head

    @property
    def head(self) -> str:
        return self._head


class Delimited(_Text):
    """CSV and its relatives, and any other text."""

    @cached_property
    def headers(self) -> list[Header]:
        found = []
        for row, line in enumerate(self.head.split("\n")[:HEAD_ROWS], start=1):
            for separator in [s for s in ",;\t|" if s in line] or [","]:
                with suppress(csv.Error):
                    cells = next(csv.reader([line], delimiter=separator))
                    found.append(Header(tuple(cells), row, separator))
        return found

    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        return (_cells(block, header, columns, '"') for block in self._records(header.row))

    def _records(self, skip: int) -> Iterator[bytes]:
        """Give the blocks below the header, never cut at a line break inside quotes."""
        rest = b""
        for below in _below(self.path, skip):
            block = rest + below
            end = len(block)
            inside = b'"' in block and block.count(b'"') % 2 == 1
            while inside and end:
                start = block.rfind(b"\n", 0, end - 1) + 1
                inside, end = block.count(b'"', start, end) % 2 == 0, start
            if len(block) - end > text.MAX_LINE_BYTES:
                raise pl.exceptions.ComputeError("a quotation mark is never closed")
            yield block[:end]
            rest = block[end:]
        if rest:
            yield rest


class Escaped(Delimited):
    """Text as databases write it, where a backslash and not a quotation mark protects a cell."""

    def __init__(self, source: Source, quote: str | None) -> None:
        super().__init__(source.path, source.name, source.head)
        self._quote = quote

    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        for block in _below(self.path, header.row):
            if b"\\" in block:  # no column that is read has these characters, bar event names
                block = block.replace(b"\\\\", b"/")
                for character in ('"', "\r", "\n", header.separator):
                    block = block.replace(f"\\{character}".encode(), b" ")
            yield _cells(block, header, columns, self._quote)


def _below(path: Path, lines: int) -> Iterator[bytes]:
    """Give a file's blocks without its first lines."""
    for block in text.blocks(path):
        *above, block = block.split(b"\n", lines)
        lines -= len(above)
        yield block


def _cells(
    block: bytes, header: Header, columns: Mapping[str, int], quote: str | None
) -> pl.DataFrame:
    # One column more than the header has shows the rows that a stray separator has shifted.
    width = len(header.cells)
    spill = pl.col(str(width)).str.strip_chars() != ""
    # With no header, Polars would take a block that starts with `x^` for zlib's.
    names = (header.separator.join(map(str, range(width + 1))) + "\n").encode()
    rows = pl.scan_csv(
        names + block,
        separator=header.separator,
        quote_char=quote,
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    return rows.select(
        **{name: pl.col(str(at)) for name, at in columns.items()},
        fault=pl.when(spill).then(pl.lit("more cells than the header has")),
    ).collect()


class JsonLines(_Text):
    """One JSON object on each line. If `value` is one of the `groups`, `value.url` is its `url`."""

    def __init__(self, path: Path, name: str, head: str, groups: tuple[str, ...] = ()) -> None:
        super().__init__(path, name, head)
        self._groups = groups

    @property
    def headers(self) -> list[Header]:
        return [Header(_keys(self.head, self._groups))]

    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        paths = {name: self._path_of(header.cells[at]) for name, at in columns.items()}
        schema: dict[str, pl.DataType] = {}
        for key, *inner in paths.values():
            fields = {path[-1]: pl.String for path in paths.values() if path[0] == key}
            schema[key] = pl.Struct(fields) if inner else pl.String()
        values = {
            name: pl.col(key).struct[inner[0]] if inner else pl.col(key)
            for name, (key, *inner) in paths.items()
        }
        for block in text.blocks(self.path):
            try:
                rows = pl.read_ndjson(block, schema=schema).select(**values)
                yield rows.with_columns(fault=pl.lit(None, pl.String))
            except pl.exceptions.PolarsError:
                yield _line_by_line(block, paths)

    def _path_of(self, key: str) -> list[str]:
        group, _, name = key.partition(".")
        return (
            [group, name]
            if name and group in self._groups and f'"{key}"' not in self.head
            else [key]
        )


@lru_cache(maxsize=8)
def _keys(head: str, groups: tuple[str, ...]) -> tuple[str, ...]:
    keys: dict[str, object] = {}
    for line in head.split("\n"):
        if line.lstrip().startswith("{"):
            with suppress(ValueError, RecursionError):
                for key, value in json.loads(line).items():
                    nested = key in groups and isinstance(value, dict)
                    keys |= {f"{key}.{name}": 0 for name in value} if nested else {key: 0}
    return tuple(keys)


def _line_by_line(block: bytes, paths: Mapping[str, list[str]]) -> pl.DataFrame:
    """Slower, but a broken line costs only itself."""
    line = pl.col("line").str.strip_chars()
    sound = line.str.starts_with("{") & line.str.json_path_match("$").is_not_null()
    values = {
        name: line.str.json_path_match("$" + "".join(f"['{key}']" for key in path))
        for name, path in paths.items()
    }
    return pl.DataFrame({"line": block.decode().split("\n")[:-1]}).select(
        **values, fault=pl.when(~sound & (line != "")).then(pl.lit("not a JSON object"))
    )


class Parquet(Source):
    def __init__(self, path: Path, name: str) -> None:
        super().__init__(path, name)
        self._scan = pl.scan_parquet(_whole(path), glob=False, hive_partitioning=False)
        self._header = Header(tuple(self._scan.collect_schema()))

    @property
    def headers(self) -> list[Header]:
        return [self._header]

    @property
    def head(self) -> str:
        with reading(self.path):
            return _as_text(self._scan.head(HEAD_ROWS).collect())

    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        scan = self._scan.select(**{name: pl.nth(at) for name, at in columns.items()})
        for start in range(0, self._scan.select(pl.len()).collect().item(), BATCH_ROWS):
            yield scan.slice(start, BATCH_ROWS).collect()


class Sheet(Source):
    def __init__(self, path: Path, name: str, book: fastexcel.ExcelReader, index: int) -> None:
        super().__init__(path, name, book.sheet_names[index] if len(book.sheet_names) > 1 else None)
        self._book, self._index = book, index
        self._top = pl.DataFrame(
            book.load_sheet(index, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
        )

    @cached_property
    def headers(self) -> list[Header]:
        rows = self._top.fill_null("").rows()
        return [Header(cells, row) for row, cells in enumerate(rows, start=1)]

    @property
    def head(self) -> str:
        return _as_text(self._top)

    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        # Cells keep their types: only that shows that a long id was stored as a rounded number.
        sheet = self._book.load_sheet(
            self._index, header_row=None, skip_rows=header.row, schema_sample_rows=None
        )
        if sheet.height:
            yield pl.DataFrame(sheet).select(**{name: pl.nth(at) for name, at in columns.items()})


def _sheets(path: Path, name: str) -> list[Source]:
    content = _whole(path)
    content = content.read_bytes() if isinstance(content, Path) else content
    if content.startswith(b"PK"):
        _check_size(path, sum(part.file_size for part in ZipFile(BytesIO(content)).infolist()))
    book = fastexcel.read_excel(content)
    sheets: list[Source] = [Sheet(path, name, book, i) for i in range(len(book.sheet_names))]
    return [sheet for sheet in sheets if sheet.headers] or sheets[:1]


def _whole(path: Path) -> Path | bytes:
    """Give the path itself, or a gzipped file's content: these formats cannot be streamed."""
    with text.unpacked(path) as file:
        if not isinstance(file, GzipFile):
            return path
        content = file.read(text.MAX_UNPACKED_BYTES + 1)
    _check_size(path, len(content))
    return content


def _check_size(path: Path, size: int) -> None:
    if size > text.MAX_UNPACKED_BYTES:
        raise BadInput(
            f"{path} unpacks to over {text.MAX_UNPACKED_BYTES >> 20} MB. Export it as CSV instead."
        )


def _as_text(frame: pl.DataFrame) -> str:
    return "\n".join(",".join(map(str, row)) for row in frame.iter_rows())
