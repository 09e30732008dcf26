"""`people.csv`: who the learners are. It is read only to write a list, and is never cached."""

import logging
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from institution_node.logs.discovery import find_sources
from institution_node.logs.enrolments import check_spelling
from institution_node.logs.files.source import Source, Table
from institution_node.logs.lists import refuse
from institution_node.logs.readers import machine_logs, open_edx, plain
from institution_node.logs.reading import Reading
from institution_node.logs.tables import Logs
from institution_node.logs.values import addresses, cells
from institution_node.settings import Settings, load_settings
from presentation.failure import BadInput

logger = logging.getLogger(__name__)

DETAILS = ("name", "contact", "tutor")
NOBODY = pl.DataFrame(schema=dict.fromkeys(("learner", *DETAILS), pl.String))

_SYNONYMS = {
    "name": "full_name student_name learner_name display_name",
    "first_name": "given_name forename",
    "last_name": "family_name surname",
    "contact": "email email_address mail phone telephone mobile",
    "tutor": "tutor_name personal_tutor adviser advisor mentor",
}


def load_people(folder: Path, logs: Logs, *, need_tutors: bool = False) -> pl.DataFrame:
    """Give `learner`, as the logs spell it, with `name`, `contact` and `tutor`."""
    names = {report.name for report in logs.files if report.format == plain.PEOPLE}
    people = _read(folder, names, logs.enrolments.select("learner").unique()) if names else NOBODY
    if need_tutors and not people["tutor"].count():
        raise BadInput(
            f"{folder} does not say who its learners' tutors are. Add a people.csv with the "
            "columns learner, name and tutor, and with ids as the logs have them."
        )
    return people


def _read(folder: Path, names: set[str], known: pl.DataFrame) -> pl.DataFrame:
    settings = load_settings(folder)
    sources, _ = find_sources(folder, settings)
    details = {column: [column, *others.split()] for column, others in _SYNONYMS.items()}
    headings = {**plain.headings_for(settings, ["learner"]), **details}
    tables = [source.table(headings) for source in sources if source.name in names]
    # A workbook may have a sheet of notes beside the table.
    tables = [table for table in tables if table.columns or not table.source.sheet] or tables
    rows = pl.concat(_with_log_ids(_rows(t), t.source, sources, known, settings) for t in tables)
    check_spelling(rows, known, "learner")
    if rows.join(known, on="learner").is_empty():
        logger.warning(
            "No id in %s is a learner's, so the list has no names. Use the logs' ids there.",
            tables[0].source.place,
        )
    return _one_each(rows.join(known, on="learner", maintain_order="left"))


def _rows(table: Table) -> pl.DataFrame:
    place = table.source.place
    if not table.has("learner") or not (table.has("name") or table.has("last_name")):
        raise BadInput(
            f"{place} has no `{'name' if table.has('learner') else 'learner'}` column. Head its "
            "columns learner and name, and contact and tutor if it has them."
        )
    rows = table.read()
    text = rows.select(
        cells.present(rows[column]).str.replace_all(r"\s+", " ")
        if table.has(column)
        else pl.repeat(None, len(rows), dtype=pl.String).alias(column)
        for column in _SYNONYMS
    )
    parts = pl.concat_str("first_name", "last_name", separator=" ", ignore_nulls=True)
    rows = text.select(
        rows["row"],
        cells.ids(rows["learner"], place),
        pl.coalesce("name", parts.replace("", None)),
        "contact",
        "tutor",
        place=pl.lit(place),
    )
    refuse(
        rows.filter(pl.col("learner").is_null()), "learner is empty. Fill it in or remove the row."
    )
    return rows


def _with_log_ids(
    rows: pl.DataFrame,
    source: Source,
    sources: Sequence[Source],
    known: pl.DataFrame,
    settings: Settings,
) -> pl.DataFrame:
    """As on a roster, a learner may be listed by Open edX user name or by xAPI address."""
    learner, table = pl.col("learner"), Reading(source, "people", lists={"roster": rows})
    if len(machine_logs.user_names(table, settings)):
        accounts = open_edx.user_ids([*filter(open_edx.recognises, sources)])
        if machine_logs.id_heading(table, settings) is None:
            others = accounts.filter(pl.col("username") != pl.col("user_id"))["username"]
            refuse(
                rows.filter(learner.str.contains(r"^\d+$") & learner.is_in(others.implode())),
                "the logs have this number as a user name, so it could mean either of two people. "
                "Head the column `user_id` or `username`.",
            )
        ids = dict(machine_logs.ids_of_names(table, accounts, settings).rows())
        rows = rows.with_columns(learner.replace(ids))
    is_known = learner.is_in(known["learner"].implode())
    return rows.with_columns(
        pl.when(is_known).then(learner).otherwise(addresses.hidden(rows["learner"]))
    )


def _one_each(rows: pl.DataFrame) -> pl.DataFrame:
    """A tutor whose name is typed in two ways must still get one list."""
    tutor = pl.col("tutor")
    rows = rows.with_columns(tutor.first().over(tutor.str.to_lowercase()))
    for column in DETAILS:
        first = pl.col(column).drop_nulls().first().over("learner")
        refuse(
            rows.filter(pl.col(column) != first),
            f"this learner has another {column} in an earlier row or file. Keep the right one.",
        )
        rows = rows.with_columns(first)
    return rows.unique("learner").select(NOBODY.columns)
