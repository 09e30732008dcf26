import gzip
from datetime import datetime
from io import BytesIO

import polars as pl
import pytest
from xlsxwriter import Workbook

from institution_node.logs.files import text
from tests.institution_node.logs.folders import HEADER, counts, load, refusal

CLEAN = (
    "learner,course,time,action,count\n"
    "007,Économie,2024-03-14 10:00:00,video,2\n"
    "123456789012345678,Économie,2024-03-15 23:30:00,problem,1200\n"
)
EXPECTED = [
    ("007", "Économie", "2024-03-14", "video", 2),
    ("123456789012345678", "Économie", "2024-03-15", "problem", 1200),
]
FRAME = pl.read_csv(CLEAN.encode(), schema_overrides={"learner": pl.String}, try_parse_dates=True)


def saved(write):
    buffer = BytesIO()
    write(buffer)
    return buffer.getvalue()


def workbook(**sheets):
    def write(buffer):
        with Workbook(buffer, {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for number, row in enumerate(rows):
                    sheet.write_row(number + 1, 1, row)

    return saved(write)


SAVED = {
    "semicolons.csv": CLEAN.replace(",", ";").replace("1200", "1.200"),
    "unicode.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.encode("cp1252"),
    "mac.csv": CLEAN.replace("\n", "\r").replace("É", "E\u0301"),
    "title.csv": "Activity by course\nCourse,all\n\n" + CLEAN.replace("2\n", "2\n\n,,,,\n  \n"),
    "padded.csv": CLEAN.replace(",", " , ").replace("video", "VIDEO"),
    "synonyms.csv": "Student ID,Course Code,Timestamp,Event,Clicks" + CLEAN[CLEAN.index("\n") :],
    "two columns.csv": CLEAN.replace("time", "date,time").replace(" ", ","),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "lines.jsonl": saved(FRAME.write_ndjson),
    "nested.jsonl": saved(
        FRAME.with_columns(user=pl.struct(id=1), event=pl.struct(count=9, date=1)).write_ndjson
    ),
    "huge number.jsonl": saved(FRAME.write_ndjson).replace(b"{", b'{"trace":%d,' % 2**130),
    "[typed].parquet": saved(FRAME.write_parquet),
    "packed.parquet.gz": gzip.compress(saved(FRAME.write_parquet)),
    "book.xlsx": workbook(
        notes=[["Made 2024-03-20"]], log=[["Title"], [], FRAME.columns, *FRAME.rows()]
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, name):
    assert counts(load(tmp_path, {name: SAVED[name]})) == EXPECTED


def test_all_those_copies_count_once(tmp_path):
    assert counts(load(tmp_path, SAVED)) == EXPECTED


def test_numeric_ids_are_text_unless_they_were_rounded(tmp_path):
    def book(learner):
        log = [HEADER.strip().split(","), [learner, 101, datetime(2024, 3, 14), "wiki"]]
        return workbook(log=log, outcomes=[["learner", "course", "dropout"], ["42", "101", True]])

    logs = load(tmp_path, {"a.xlsx": book(42)})
    assert logs.enrolments.drop("listed").rows() == [("42", "101", None, None, True)]
    assert "stored as numbers" in refusal(tmp_path, {"a.xlsx": book(123456789012345678)})


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_blocks_end_between_records_and_an_accent_may_come_late(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    content = HEADER[:-1] + ",post\n" + 'a,C,2024-03-14,wiki,"one\n""two""\nthree"\n' * 9
    logs = load(tmp_path, {"a.csv": (content + "Zoë,C,2024-03-14,wiki,\n").encode(encoding)})
    assert [(row[0], row[-1]) for row in counts(logs)] == [("Zoë", 1), ("a", 9)]


def test_limits_of_size(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 1000)
    assert "has a line of over" in refusal(tmp_path, {"a.csv": HEADER + "x" * 200_000})
    monkeypatch.setattr(text, "MAX_UNPACKED_BYTES", 1000)
    bomb = gzip.compress(HEADER.encode() + b"\n" * 5_000_000)
    assert "unpacks to over" in refusal(tmp_path, {"a.csv": bomb})
