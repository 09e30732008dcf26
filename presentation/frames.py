"""Writing a table of results to the file that the user named."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from presentation.failure import Altered
from presentation.files import replacing

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def remove_rows(path: Path, column: str, text: str) -> int:
    """Take the rows with this text out of a file that `write_frame` wrote, and count them."""
    is_parquet = path.suffix.lower() == ".parquet"
    try:
        frame = (
            pl.read_parquet(path, glob=False)
            if is_parquet
            else pl.read_csv(path, infer_schema=False, glob=False)
        )
        kept = frame.filter(
            ~pl.col(column).is_in([text, re.sub(_FORMULA, r"'\1", text)]).fill_null(False)
        )
    except pl.exceptions.PolarsError:
        raise Altered(path) from None
    if len(kept) < len(frame):
        with replacing(path) as file:
            (kept.write_parquet if is_parquet else kept.write_csv)(file)
    return len(frame) - len(kept)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    """Write CSV or Parquet, as the suffix says. The file appears whole or not at all."""
    with replacing(path) as file:
        if path.suffix.lower() == ".parquet":
            frame.write_parquet(file)
        else:
            text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
            inert = text.cast(pl.String).str.replace(_FORMULA, "'${1}")
            frame.with_columns(inert).write_csv(file)


def write_rows(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    write_frame(pl.DataFrame(rows, infer_schema_length=None), path)
