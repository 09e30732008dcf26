"""Open edX, xAPI and Caliper logs, with the tables that call their learners something else.

A table may list a learner by user name or e-mail address, while the logs are kept by id. Its rows
are given the logs' ids here, so that an opt-out or an outcome finds its learner.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from institution_node.logs.enrolments import loosely
from institution_node.logs.files.source import Source
from institution_node.logs.readers import caliper, open_edx, plain, xapi
from institution_node.logs.reading import Kind, Reading
from institution_node.logs.values import addresses, cells
from institution_node.settings import Settings
from presentation.failure import BadInput

_KINDS: tuple[Kind, ...] = ("excluded", "roster", "outcomes")
_TIME = re.compile(r"\d\d:\d\d|\d[-/.]\d\d?[-/.]\d|\d{8}")


def read(sources: Sequence[Source], settings: Settings) -> Iterator[Reading]:
    others = [source for source in sources if plain.OPT_OUTS.match(source.path.name)]
    found: dict[object, list[Source]] = {open_edx: [], xapi: [], caliper: []}
    for source in (source for source in sources if source not in others):
        layout = next((m for m in (open_edx, xapi, caliper) if m.recognises(source)), None)
        found.get(layout, others).append(source)
    if not any(found.values()):
        return
    readings = {source: _plain(source, settings) for source in others}
    tables = [t for t in readings.values() if t and any(kind in t.lists for kind in _KINDS)]
    # Other exports may know a learner by the very name or address that is replaced here.
    mixed = sum(map(bool, found.values())) > 1 or any(
        _TIME.search(source.head) if table is None else table.events
        for source, table in readings.items()
    )
    by_name, tracking = _tracking_logs(found[open_edx], tables, settings)
    logs = [*xapi.readings(found[xapi], settings), *caliper.readings(found[caliper], settings)]
    yield from (*tracking, *logs)
    for table in tables:
        aliases = pl.concat([ids_of_names(table, by_name, settings), _digests(table, logs, mixed)])
        if aliases.height:
            yield _renamed(table, aliases, mixed)


def _plain(source: Source, settings: Settings) -> Reading | None:
    with suppress(BadInput):  # it may be another reader's, and if not it is refused in its turn
        for reader in (plain.read_opt_outs, plain.read):
            for reading in reader([source], settings):
                return reading
    return None


def _listed(table: Reading) -> pl.Series:
    rows = (table.lists[kind]["learner"] for kind in _KINDS if kind in table.lists)
    return cells.ids(next(rows), table.source.place).drop_nulls().unique()


def id_heading(table: Reading, settings: Settings) -> str | None:
    """Tell whether a table's heading says that it lists `names` or `ids`."""
    own = settings.columns.get("learner", "learner")
    seen = table.source.table({"own": [own], "ids": ["user_id"], "names": ["username"]}).columns
    chosen = next(iter(seen.values()), None)
    return next((kind for kind in ("ids", "names") if seen.get(kind, -1) == chosen), None)


def user_names(table: Reading, settings: Settings) -> pl.Series:
    listed = _listed(table)
    if id_heading(table, settings) == "names":
        return listed
    return listed.filter(~listed.str.contains(r"^\d+$"))


def _tracking_logs(
    sources: Sequence[Source], tables: Sequence[Reading], settings: Settings
) -> tuple[pl.DataFrame, list[Reading]]:
    """Give the logs' user names, if a table needs them, and the logs' readings."""
    with_names = [table for table in tables if len(user_names(table, settings))]
    pairs = open_edx.user_ids(sources if with_names else [])
    unclear = [table for table in tables if id_heading(table, settings) is None]
    doubtful = {n: t.source.place for t in unclear for n in _listed(t) if n.isdigit()}
    enrolling = [t for t in with_names if "excluded" not in t.lists]
    strangers = any(
        ids_of_names(t, pairs, settings)["alias"].n_unique() < len(user_names(t, settings))
        for t in enrolling
    )
    accounts = open_edx.Accounts(doubtful, pairs["user_id"] if strangers else None)
    depends_on = tuple(table.source.path for table in (*unclear, *enrolling))
    depends_on += tuple(source.path for source in sources if enrolling)
    readings = (open_edx.reading(source, accounts, settings) for source in sources)
    return pairs, [replace(reading, depends_on=depends_on) for reading in readings]


def ids_of_names(table: Reading, pairs: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    names = user_names(table, settings).to_frame("alias")
    matched = names.join(pairs, left_on=loosely("alias"), right_on=loosely("username"))
    return matched.select("alias", id="user_id").sort(pl.all())


def _digests(table: Reading, logs: Sequence[Reading], mixed: bool) -> pl.DataFrame:
    listed = _listed(table) if logs else pl.Series(dtype=pl.String)
    pairs = pl.DataFrame({"alias": listed, "id": addresses.hidden(listed)})
    pairs = pairs.filter(pl.col("alias") != pl.col("id"))
    if mixed and pairs.height:
        seen = (rows["learner"].unique() for log in logs if log.events for rows in log.events())
        known = pl.concat([pl.Series(dtype=pl.String), *seen])
        return pairs.filter(pl.col("id").is_in(known.implode()))
    return pairs


def _renamed(table: Reading, aliases: pl.DataFrame, mixed: bool) -> Reading:
    lists = dict(table.lists)
    for kind in (kind for kind in _KINDS if kind in lists):
        rows = lists[kind].with_columns(cells.ids(lists[kind]["learner"], table.source.place))
        renamed = (
            rows.join(
                aliases, left_on="learner", right_on="alias", how="left", maintain_order="left"
            )
            .with_columns(learner=pl.coalesce("id", "learner"))
            .drop("id")
        )
        both = mixed and kind == "excluded"
        lists[kind] = pl.concat([rows, renamed]).unique(maintain_order=True) if both else renamed
    return replace(table, lists=lists)
