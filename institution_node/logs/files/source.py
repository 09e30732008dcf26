"""A table in any container, and how its header and columns are found."""

import re
import unicodedata
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from zipfile import BadZipFile

import fastexcel
import polars as pl

from presentation.failure import BadInput

# The names that a reader gives its columns, each with the headings it goes by, best first.
Headings = Mapping[str, Sequence[str]]


@lru_cache(maxsize=4096)
def folded(name: str) -> str:
    """Reduce a name to what stays the same however it is typed: `Student ID` is `student_id`."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the ways in which a damaged file fails into one message."""
    try:
        yield
    except (
        OSError, EOFError, UnicodeError, zlib.error, BadZipFile, fastexcel.FastExcelError,
        pl.exceptions.PolarsError, pl.exceptions.PanicException,
    ) as error:  # fmt: skip
        # A parser quotes the row that it stopped at, and rows hold learners' ids.
        cause = re.sub(r"`.*", "a row", str(error).partition("\n")[0])[:120].rstrip(".")
        raise BadInput(
            f"{path} cannot be read ({cause}). Export it again, or move it out of the folder."
        ) from error


@dataclass(frozen=True)
class Header:
    """A row that may be a table's header. `row` counts from 1, and is 0 if it is not a row."""

    cells: tuple[str, ...]
    row: int = 0
    separator: str = ","


class Source(ABC):
    """A file, or one sheet of a workbook."""

    def __init__(self, path: Path, name: str, sheet: str | None = None) -> None:
        self.path = path
        self.sheet = sheet
        self.name = f"{name} [{sheet}]" if sheet else name
        self.place = f"{path} [{sheet}]" if sheet else str(path)
        # A partitioned data set keeps some columns in its folders' names.
        self.partitions = dict(p.split("=", 1) for p in Path(name).parent.parts if "=" in p)

    @cached_property
    def words(self) -> list[str]:
        """The words of the file's name and the sheet's."""
        return re.findall(r"[^\W\d_]+", f"{self.path.name} {self.sheet or ''}".casefold())

    @property
    @abstractmethod
    def headers(self) -> Sequence[Header]:
        """The rows among which the header is looked for."""

    @property
    @abstractmethod
    def head(self) -> str:
        """The first rows, as text."""

    @abstractmethod
    def batches(self, header: Header, columns: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        """Give the columns at these positions, and `fault` if a row can be malformed."""

    def table(self, headings: Headings) -> "Table":
        """See this source as a table, under the header that has most of these columns."""
        wanted = {column: [*map(folded, names)] for column, names in headings.items()}
        tables = (Table(self, header, _match(self, header, wanted)) for header in self.headers)
        return max(tables, key=lambda t: len(t.columns), default=Table(self, Header(()), {}))


def _match(source: Source, header: Header, wanted: Headings) -> dict[str, int]:
    cells = [folded(cell) for cell in (*header.cells, *source.partitions)]
    found = {}
    for column, names in wanted.items():
        if not set(cells).isdisjoint(names):
            found[column] = next(cells.index(name) for name in names if name in cells)
    return found


@dataclass(frozen=True)
class Table:
    """The columns of a source that a reader wants. No other column is ever loaded."""

    source: Source
    header: Header
    columns: Mapping[str, int]

    def has(self, *columns: str) -> bool:
        return all(column in self.columns for column in columns)

    def require(self, *columns: str) -> None:
        if missing := [column for column in columns if column not in self.columns]:
            raise BadInput(
                f"{self.source.place} has no `{missing[0]}` column. Its header needs "
                f"{', '.join(columns)}. Add the column, give its heading under [columns] in "
                "institution.toml, or move the file out of the folder."
            )

    def batches(self) -> Iterator[pl.DataFrame]:
        """Give the rows, with each one's number in the file as `row`."""
        cells, partitions = self.header.cells, list(self.source.partitions.values())
        stored = {name: at for name, at in self.columns.items() if at < len(cells)}
        fixed = {
            n: pl.lit(partitions[at - len(cells)])
            for n, at in self.columns.items()
            if n not in stored
        }
        for at in stored.values():
            if [folded(cell) for cell in cells].count(folded(cells[at])) > 1:
                raise BadInput(
                    f"{self.source.place} has two columns headed {cells[at]!r}. Rename one."
                )
        row = self.header.row + 1
        with reading(self.source.path):
            for batch in self.source.batches(self.header, stored):
                yield batch.with_columns(**fixed).with_row_index("row", row)
                row += batch.height

    def read(self) -> pl.DataFrame:
        """Give a small table whole, without its empty rows. A malformed row is an error."""
        nothing = pl.DataFrame(schema={"row": pl.UInt32} | dict.fromkeys(self.columns, pl.String))
        frame = pl.concat(list(self.batches()) or [nothing], how="vertical_relaxed")
        if "fault" in frame.columns:
            for row, fault in frame.select("row", "fault").drop_nulls().head(1).iter_rows():
                raise BadInput(f"{self.source.place}, row {row}: {fault}. Correct the row.")
        blank = pl.col(*self.columns).cast(pl.String).str.strip_chars().fill_null("") == ""
        return frame.filter(~pl.all_horizontal(blank)).drop("fault", strict=False)
