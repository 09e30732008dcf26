import gzip
import json
import random

import pytest

from institution_node.logs.files import json_log, text
from institution_node.logs.files.containers import open_sources
from tests.institution_node.logs.exports.open_edx import log, record
from tests.institution_node.logs.exports.xapi import lines, statement
from tests.institution_node.logs.folders import ACTIVITY, COUNTS, counts, load, refusal, report

GOOD = log(record("play_video"))
DEEP = "[" * 100_000 + "]" * 100_000


def test_broken_lines_are_counted_and_skipped_unless_there_are_many(tmp_path):
    broken = [GOOD[:150] + "\n", '{"name": {"a"}\n', "Traceback:\n", '{"a": "\\udc00"}\n']
    content = (GOOD * 50).join(["", *broken]).encode() + b'{"name": "caf\xc3'
    found = report(load(tmp_path, {"tracking.log": content}), "tracking.log")
    assert (found.kept, found.left_out) == (200, {json_log.BROKEN: 5})
    message = refusal(tmp_path, {"tracking.log": GOOD * 3 + broken[0]})
    assert "1 of its 4 rows" in message and "row 4: a broken line" in message


@pytest.mark.parametrize("seed", range(5))
def test_documents_are_cut_into_their_records_wherever_blocks_end(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(json_log, "_BLOCK_BYTES", rng.randint(8, 99))
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 400)
    records = [{"a": [{"b": "".join(rng.choices('{}[]"\\\n,é ', k=9))}]} for _ in range(40)]
    pages = [{"more": "[{", "statements": records[:25]}, {"data": records[25:], "z": '"}]'}]
    path = tmp_path / "a.json"
    path.write_text(json.dumps(pages, indent=rng.choice([None, 1])))
    cut = json_log.JsonLog(open_sources(path, path.name)[0]).lines()
    assert [json.loads(line) for block in cut for line in block["line"]] == records


@pytest.mark.parametrize("end", [-1, -30])
def test_a_document_that_is_cut_short_is_refused(tmp_path, end):
    content = json.dumps([statement(1), statement(2)])[:end]
    assert "a.json is cut short" in refusal(tmp_path, {"a.json": content})


@pytest.mark.parametrize(
    "content",
    [
        GOOD + GOOD.replace("null", DEEP),
        lines(statement(1), statement(2, result="?")).replace('"?"', DEEP),
        json.dumps([statement(1), statement(2, result="?")]).replace('"?"', DEEP),
    ],
    ids=["tracking log", "lines", "document"],
)
def test_deep_nesting_is_refused(tmp_path, content):
    assert "record 2: JSON is nested too deeply" in refusal(tmp_path, {"export": content})


def test_limits_of_size(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE_BYTES", 5000)
    monkeypatch.setattr(json_log, "_BLOCK_BYTES", 4000)
    long = "x" * 20_000
    assert "has a line of over" in refusal(tmp_path, {"a": GOOD + log(record(long)) + GOOD})
    assert "record 2 is not valid JSON, or is over" in refusal(
        tmp_path, {"a": json.dumps([statement(1), statement(2, result=long)])}
    )
    monkeypatch.setattr(text, "MAX_UNPACKED_BYTES", 1000)
    monkeypatch.setattr(text, "MAX_PACKING_RATIO", 50)
    assert "unpacks to over" in refusal(tmp_path, {"a": gzip.compress(GOOD.encode() * 3000)})


def test_a_text_that_quotes_a_log_is_not_one(tmp_path):
    notes = f"About these logs\nEach line looks like this:\n{GOOD}Ask the registry.\n"
    assert counts(load(tmp_path, {"a.csv": ACTIVITY, "README.txt": notes})) == COUNTS


def test_an_edited_document_is_not_passed_over(tmp_path):
    edited = "// March\n" + json.dumps([statement(1)], indent=1)
    assert "/a.json has a log's events" in refusal(tmp_path, {"a.csv": ACTIVITY, "a.json": edited})
