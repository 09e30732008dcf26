"""Nested JSON records, saved one on each line or in documents, read a block at a time."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import polars as pl

from institution_node.logs.files import text
from institution_node.logs.files.source import Source, reading
from institution_node.logs.files.threads import in_order, one_ahead
from presentation.failure import BadInput

MAX_DEPTH = 1000  # roughly where both Python's parser and Polars's give up
BROKEN = "a broken line"

# The fields to take from a record: `str` for a value, a dict for an object, `[shape]` for a list.
Shape = Mapping[str, Any]
# The keys that lead to records within a larger object. `[]` steps into a list.
Wrapper = Sequence[str]
SEARCH_RESULTS: tuple[Wrapper, ...] = (("_source",), ("hits", "hits", "[]", "_source"))

LINE = pl.col("line")
_UNPREFIXED = LINE.str.slice(LINE.str.find("{", literal=True).fill_null(LINE.str.len_bytes()))
_WHOLE = LINE.str.ends_with("}")
_BLOCK_BYTES = 6 << 20
_BLOCK_RECORDS, _BATCH_ROWS = 5_000, 100_000
_STRING = r'"(?:[^"\\]++|\\.)*+"'
# A page of statements or an envelope may be as large as the file, so it is entered, not parsed.
_OUTER = re.compile(rf'\{{(?:[^{{}}\["]++|{_STRING})*?"(?:statements|data)"\s*:\s*\[')
_BETWEEN = re.compile(rf'(?:[^{{"]++|{_STRING})*+')


@dataclass(frozen=True)
class JsonLog:
    """A file of JSON records. Its lines may start with a logger's prefix."""

    source: Source

    def shows(self, *patterns: str) -> bool:
        """Whether the file starts as JSON that has all of these. A text may merely quote some."""
        head = self.source.head
        if not all(re.search(pattern, head) for pattern in patterns):
            return False
        lines = [line for line in head.split("\n") if line.strip() and line[0] != "#"]
        return self._is_document() or 2 * sum("{" in line for line in lines) >= len(lines)

    def count(self, pattern: bytes) -> int:
        """Count the matches of a short pattern, which is far quicker than parsing."""
        total, tail = 0, b""
        with reading(self.source.path):
            for chunk in text.chunks(self.source.path, errors="replace"):
                total += sum(m.end() > len(tail) for m in re.finditer(pattern, tail + chunk))
                tail = chunk[-100:]
        return total

    def lines(self) -> Iterator[pl.DataFrame]:
        """Give each record's text as `line`, with its `row`. A comment is not a record."""
        row = 1
        with reading(self.source.path):
            for lines in self._blocks():
                yield lines.with_row_index("row", row).filter(~LINE.str.starts_with("#"))
                row += lines.height

    def each(self, parse: Callable[[pl.DataFrame], pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Parse a few blocks of lines at once, and give the rows in order, in large batches."""
        return one_ahead(_batched(in_order(parse, self.lines())))

    def decode(
        self, lines: pl.DataFrame, shape: Shape, wrappers: Sequence[Wrapper] = ()
    ) -> pl.DataFrame:
        """Give `row`, `fault` and a column for each field, named by its path, as in `verb.id`.

        A field that is missing, or is not of the given shape, is null.
        """
        wrappers = [w for w in wrappers if lines["line"].str.contains(f'"{w[0]}"').any()]
        schema = _dtype({**shape, **{w[0]: _wrapped(shape, w[1:]) for w in wrappers}}).to_schema()
        rows, odd = _parsed(lines.filter(_WHOLE), schema), lines.filter(~_WHOLE)
        if rows is None or odd.height:
            rest = self._carefully(lines if rows is None else odd, schema)
            rows = rest if rows is None else pl.concat([rows, rest]).sort("row")
        parts = []
        for wrapper in wrappers:
            inside = pl.col(wrapper[0]).is_not_null()
            parts.append(_unwrapped(rows.filter(inside), wrapper))
            rows = rows.filter(~inside)
        rows = pl.concat([rows.select("row", "fault", *shape), *parts])
        rows = rows.sort("row", maintain_order=True) if parts else rows
        return rows.select("row", "fault", *_leaves(shape))

    def _carefully(self, lines: pl.DataFrame, schema: Mapping[str, Any]) -> pl.DataFrame:
        """Slower, but a broken line costs only itself. Python writes NaN, which JSON lacks."""
        line = _UNPREFIXED.str.replace_all(r"(?:NaN|-?Infinity)(\s*[,}\]])", "null${1}")
        lines = lines.filter(LINE.str.contains(r"\S")).with_columns(line)
        sound = lines["line"].str.json_path_match("$").is_not_null()
        self._check_depth(lines.filter(~sound))
        rows = _parsed(
            lines.with_columns(pl.when(sound).then(LINE).otherwise(pl.lit("{}"))), schema
        )
        if rows is None:
            raise BadInput(f"{self.source.place} is not valid JSON. Export it again.")
        return rows.with_columns(fault=pl.when(~sound).then(pl.lit(BROKEN)))

    def _check_depth(self, broken: pl.DataFrame) -> None:
        for row, line in broken.filter(LINE.str.count_matches(r"[{\[]") > MAX_DEPTH).iter_rows():
            try:
                with suppress(ValueError):
                    json.loads(line)
            except RecursionError:
                raise self._too_deep(row) from None

    def _too_deep(self, row: int) -> BadInput:
        return BadInput(
            f"{self.source.place}, record {row:,}: JSON is nested too deeply (the limit is about "
            f"{MAX_DEPTH:,} levels). Remove that record."
        )

    def _is_document(self) -> bool:
        head = self.source.head.lstrip()
        if not head.startswith("{"):
            return bool(re.match(r"\[[\s\[]*\{", head))
        first, *others = head.split("\n")
        return not any(map(_is_object, [first] if _OUTER.match(head) else [first, *others]))

    def _blocks(self) -> Iterator[pl.DataFrame]:
        if self._is_document():
            records = self._records()
            while batch := list(islice(records, _BLOCK_RECORDS)):
                yield pl.DataFrame({"line": batch})
            return
        for block in text.blocks(self.source.path, _BLOCK_BYTES, errors="replace"):
            lines = pl.read_lines(block)
            if '"short_message"' in self.source.head:  # GELF holds each line as a string
                inner = LINE.str.json_path_match("$.short_message").str.replace_all("\n", " ")
                lines = lines.select(inner.fill_null(LINE))
            yield lines

    def _records(self) -> Iterator[str]:
        """Cut documents into their records, however the lines are broken."""
        chunks = text.chunks(self.source.path, _BLOCK_BYTES, errors="replace")
        parse = json.JSONDecoder(strict=False).raw_decode
        buffer, at, row, unclosed = "", 0, 1, 0
        while True:
            between = _BETWEEN.match(buffer, at)
            start = between.end() if between else at
            try:
                outer = _OUTER.match(buffer, start)
                end = outer.end() if outer else parse(buffer, start)[1]
            except RecursionError:
                raise self._too_deep(row) from None
            except ValueError:
                if len(buffer) - at > text.MAX_LINE_BYTES:
                    raise BadInput(
                        f"{self.source.place}, record {row:,} is not valid JSON, or is over "
                        f"{text.MAX_LINE_BYTES >> 20} MB long. Export the file again."
                    ) from None
                if (chunk := next(chunks, None)) is None:
                    break
                buffer, at = buffer[at:] + chunk.decode(errors="replace"), 0
                continue
            unclosed += _opened(buffer[at:start]) + bool(outer)
            if not outer:
                yield buffer[start:end].replace("\n", " ").replace("\r", " ")
                row += 1
            at = end
        if start < len(buffer) or unclosed + _opened(buffer[at:]):
            raise BadInput(
                f"{self.source.place} is cut short or is not valid JSON at record {row:,}. "
                "Export it again."
            )


def _batched(blocks: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    parts = []
    for part in blocks:
        parts.append(part)
        if sum(map(len, parts)) >= _BATCH_ROWS:
            yield pl.concat(parts, rechunk=True)
            parts = []
    if parts:
        yield pl.concat(parts, rechunk=True)


def _opened(between: str) -> int:
    brackets = re.sub(_STRING, "", between)
    return brackets.count("[") - brackets.count("]")


def _is_object(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return line.startswith("{") and isinstance(json.loads(line), dict)
    return False


def _parsed(lines: pl.DataFrame, schema: Mapping[str, Any]) -> pl.DataFrame | None:
    """Parse all the lines at once, or give nothing if any of them is broken."""
    block = lines.select(_UNPREFIXED.str.join("\n").cast(pl.Binary)).item()
    with suppress(pl.exceptions.ComputeError):
        rows = pl.read_ndjson(block or b"{}", schema=schema, ignore_errors=True)[: lines.height]
        if rows.height == lines.height:
            return rows.with_columns(row=lines["row"], fault=pl.lit(None, pl.String))
    return None


def _dtype(shape: Any) -> Any:
    if isinstance(shape, Mapping):
        return pl.Struct({key: _dtype(inner) for key, inner in shape.items()})
    return pl.List(_dtype(shape[0])) if isinstance(shape, list) else pl.String


def _wrapped(shape: Any, keys: Wrapper) -> Any:
    for key in reversed(keys):
        shape = [shape] if key == "[]" else {key: shape}
    return shape


def _unwrapped(rows: pl.DataFrame, wrapper: Wrapper) -> pl.DataFrame:
    inner = pl.col("inner")
    rows = rows.select("row", "fault", inner=wrapper[0])
    for key in wrapper[1:]:
        rows = rows.explode("inner") if key == "[]" else rows.with_columns(inner=inner.struct[key])
    return rows.drop_nulls("inner").unnest("inner")


def _leaves(shape: Shape, path: tuple[str, ...] = ()) -> Iterator[pl.Expr]:
    for key, inner in shape.items():
        keys = (*path, key)
        if isinstance(inner, Mapping):
            yield from _leaves(inner, keys)
            continue
        value = pl.col(keys[0])
        for field in keys[1:]:
            value = value.struct[field]
        yield value.alias(".".join(keys))
