"""The rows inside a page: for each column, its distinct values and each row's number among them."""

import json
import re
from pathlib import Path
from typing import Any

import polars as pl

from presentation.failure import Altered, check_version

_VERSION = 1
_BLOCK = re.compile(rb'<script type="application/json" id="rows">(.*?)</script>', re.DOTALL)


def packed(rows: pl.DataFrame) -> dict[str, Any]:
    """Most cells repeat, so this keeps a whole institution's page small."""
    columns = {}
    for column in rows.cast({pl.Date: pl.String}):
        numbers: dict[object, int] = {}
        cells = [numbers.setdefault(cell, len(numbers)) for cell in column.to_list()]
        columns[column.name] = {"values": [*numbers], "rows": cells}
    return {"version": _VERSION, "columns": columns}


def learners_in(path: Path) -> list[str]:
    """Whom a page names. Another kind of page, written in a list's place, names nobody."""
    if not (block := _BLOCK.search(path.read_bytes())):
        return []
    try:
        rows = json.loads(block[1])
        check_version(path, rows["version"], _VERSION)
        return list(rows["columns"]["learner"]["values"])
    except (ValueError, LookupError, TypeError):
        raise Altered(path) from None
