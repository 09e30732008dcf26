"""Writing a table of results to the file that the user named."""

from pathlib import Path

import polars as pl

from presentation.failure import BadInput
from presentation.files import replacing

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe comes first.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def check_frame_name(path: Path) -> None:
    """For a command to call before its work, so that a mistyped name wastes none."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise BadInput(f"{path}: the name must end in .csv or .parquet.")


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    """Write CSV or Parquet, as the suffix says. The file appears whole or not at all."""
    check_frame_name(path)
    try:
        with replacing(path) as file:
            if path.suffix.lower() == ".parquet":
                frame.write_parquet(file)
            else:
                text = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
                inert = text.cast(pl.String).str.replace(_FORMULA, "'${1}")
                frame.with_columns(inert).write_csv(file)
    except OSError as error:
        raise BadInput(
            f"{path} cannot be written: {error.strerror or error}. Choose another place."
        ) from None
