"""Ids, numbers and words as people type them. A cell that cannot be read becomes null."""

from collections.abc import Mapping

import polars as pl

from institution_node.logs.files.source import folded
from institution_node.logs.values.numbering import EachDistinct
from presentation.failure import BadInput

MAX_COUNT = 1_000_000

# What databases, R, spreadsheets and OULAD write for a missing value.
_MISSING = ["", "?", "NULL", "null", "\\N", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NaT"]
_PADDING = " \t\r\n\0\u00a0\u200b\u3000\ufeff"


def trimmed(cells: pl.Series) -> pl.Series:
    """Give text without its padding, and with one spelling for each accent."""
    return cells.cast(pl.String).str.strip_chars(_PADDING).str.normalize("NFC").replace("", None)


def present(cells: pl.Series) -> pl.Series:
    """Give trimmed text, with null for the usual marks of a missing value."""
    return trimmed(cells).replace(_MISSING, None)


def folded_text(names: pl.Expr) -> pl.Expr:
    """Fold a column of an LMS's own names, as `folded` does one name."""
    return names.str.to_lowercase().str.replace_all(r"[\W_]", "")


def ids(cells: pl.Series, place: str) -> pl.Series:
    """Give ids as text, the same whether a file stored them as text or as numbers."""
    if cells.dtype.is_float():
        text = cells.fill_nan(None).cast(pl.String)
        rounded = (
            cells.fill_nan(None).abs() >= (2**24 if cells.dtype == pl.Float32 else 1e15)
        ).any()
    else:
        text = trimmed(cells).replace(["NULL", "\\N", "#N/A"], None)
        rounded = text.str.contains(r"^\d[.,]\d+[eE]\+\d+$").any()
    if rounded:
        raise BadInput(
            f"{place} has long ids that were stored as numbers, which rounds them (as in "
            "1.23E+17). Export it again with the id columns as text."
        )
    # A column of whole numbers gains `.0` on its way through a data frame, and `write_frame`
    # puts an apostrophe before what a spreadsheet would take for a formula.
    return text.str.replace(r"^(\d+)\.0$", "${1}").str.replace(r"^'([=+\-@])", "${1}")


def whole_numbers(cells: pl.Series) -> pl.Series:
    """Give Int64. `1.200` could be 1.2 or 1200, but only one of those is whole."""
    if not cells.dtype.is_numeric():
        return EachDistinct(_typed_numbers)(cells)
    whole = cells.cast(pl.Int64, strict=False)
    return whole.set(whole != cells, None) if cells.dtype.is_float() else whole


def _typed_numbers(cells: pl.Series) -> pl.Series:
    text = pl.first().str.normalize("NFKC")
    grouped = text.str.contains(r"^[1-9]\d{0,2}([,.' ]\d{3})+$")
    number = (
        pl.when(text.str.contains(r"^\d{1,3}\.000$"))  # 1 or 1000
        .then(None)
        .when(grouped)
        .then(text.str.replace_all(r"\D", ""))
        .otherwise(text.str.replace(",", ".", literal=True))
    )
    numbers = trimmed(cells).to_frame().select(number.cast(pl.Float64, strict=False))
    return whole_numbers(numbers.to_series())


def meanings(cells: pl.Series, words: Mapping[str, bool]) -> pl.Series:
    """Look words up whatever their case, spacing and punctuation."""
    known = {folded(word): meaning for word, meaning in words.items()}

    def look_up(text: pl.Series) -> pl.Series:
        # Folding drops a sign, and -1 is not 1.
        found = [None if word.startswith("-") else known.get(folded(word)) for word in text]
        return pl.Series(found, dtype=pl.Boolean)

    return EachDistinct(look_up)(trimmed(cells).str.replace(r"^(\d+)[.,]0+$", "${1}"))
