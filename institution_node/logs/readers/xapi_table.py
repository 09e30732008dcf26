"""xAPI statements that Learning Locker has spread over the columns of a table."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from institution_node.logs.files.json_log import LINE
from institution_node.logs.files.source import Source, Table


def find(source: Source) -> Table | None:
    """Find Learning Locker's table, whose headings are paths such as `statement.verb.id`."""
    for header in source.headers:
        cells = [cell.strip() for cell in header.cells]
        paths = {c: at for at, c in enumerate(cells) if re.match(r"statement\.|voided$", c)}
        if all(any(p.startswith(f"statement.{key}") for p in paths) for key in ("actor", "verb")):
            return Table(source, header, paths)
    return None


def lines(table: Table) -> Iterator[pl.DataFrame]:
    """Put each row's cells back into a statement. A malformed row gives a broken line."""
    for rows in table.batches():
        cells = rows.select(pl.col(*table.columns).cast(pl.String).str.strip_chars())
        faults = rows.get_column("fault", default=pl.Series([None] * len(rows)))
        texts = [
            "broken" if fault else _statement(row)
            for row, fault in zip(cells.iter_rows(named=True), faults, strict=True)
        ]
        yield rows.select("row", line=pl.Series(texts, dtype=pl.String)).filter(LINE != "{}")


def _statement(cells: dict[str, str | None]) -> str:
    record: dict[str, Any] = {}
    for path, cell in cells.items():
        if cell:
            *parents, last = path.split(".")
            place = record
            for key in parents:
                place = place.setdefault(key, {})
            place[last] = cell
    return _as_json(record)


def _as_json(value: dict[str, Any] | str) -> str:
    if isinstance(value, str):  # a cell may hold a whole list or object
        return " ".join(value.splitlines()) if value.startswith(('{"', "[{")) else json.dumps(value)
    if value and all(map(str.isdigit, value)):
        return f"[{','.join(map(_as_json, value.values()))}]"
    return f"{{{','.join(f'{json.dumps(key)}:{_as_json(inner)}' for key, inner in value.items())}}}"
