import csv
import gzip
import json
from hashlib import sha1
from io import StringIO

import pytest

from tests.institution_node.logs.exports.xapi import activity, course_id, lines, statement, voiding
from tests.institution_node.logs.folders import HEADER, counts, load, refusal, report, rows

C1 = course_id("1")
TWO = [statement(1), statement(2, result={"response": 'a "b" \\" ] }\n{'})]
ZOE = sha1(b"mailto:zoe@example.org").hexdigest()


def played(times):
    return [("7", C1, "2024-03-14", "video", times)]


def table(statements):
    buffer = StringIO()
    paths = "id actor.account.name verb.id object.definition.type context.contextActivities.parent"
    writer = csv.writer(buffer)
    writer.writerow(f"statement.{path}" for path in (*paths.split(), "timestamp"))
    for s in statements:
        parent = json.dumps(s["context"]["contextActivities"]["parent"])
        kind = s["object"]["definition"]["type"]
        writer.writerow([s["id"], "7", s["verb"]["id"], kind, parent, s["timestamp"]])
    return buffer.getvalue()


CONTAINERS = {
    "lines.json.gz": gzip.compress(lines(*TWO).encode()),
    "array.json": json.dumps(TWO, indent=2).encode("utf-16"),
    "result.json": json.dumps({"more": "", "statements": TWO}, indent=1),
    "pages.jsonl": lines({"statements": TWO[:1], "more": "/2"}, {"statements": TWO[1:]}),
    "objects.txt": "".join(json.dumps(s, indent=2) for s in TWO),
    "locker.json": json.dumps([{"statement": s, "voided": False} for s in TWO]),
    "locker.csv": table(TWO),
    "dump.json": lines(*({"_source": s} for s in TWO)),
    "search.json": json.dumps({"took": 1, "hits": {"hits": [{"_source": s} for s in TWO]}}),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same(tmp_path, name):
    assert counts(load(tmp_path, {name: CONTAINERS[name]})) == played(2)


def test_an_export_without_its_last_page_is_refused(tmp_path):
    first = json.dumps({"statements": TWO, "more": "/xapi/statements?cursor=2"})
    assert "/1.json is part of a longer export" in refusal(tmp_path, {"1.json": first})
    assert counts(load(tmp_path, {"2.json": '{"statements": [], "more": ""}'})) == played(2)


def test_only_a_learners_own_standing_statements_count(tmp_path):
    course = activity("course", C1)
    area = {"http://xapi&46;jisc&46;ac&46;uk/vle_mod_id": C1}
    kept = [
        statement(1, context={"contextActivities": {"grouping": course}}),
        statement(2, timestamp=None, stored="2024-03-15T01:00:00+09:00"),
        statement(3, context={"extensions": {"http://xapi&46;jisc&46;ac&46;uk/courseArea": area}}),
    ]
    dropped = [
        kept[0],
        statement(4),
        statement(5),
        statement(6, actor={"objectType": "Group", "mbox": "mailto:team@example.org"}),
        statement(7, learner="anonymous"),
        statement(8, "course", "passed"),
        statement(9, context={}),
        statement(10, "course", "registered", "8"),
        statement(11, "course", "unregistered", "8", timestamp="2024-03-14T11:00:00Z"),
    ]
    later = lines({"statement": statement(5), "voided": True}, voiding(12, statement(4)))
    logs = load(tmp_path, {"a.json": lines(*kept, *dropped), "b.json": later})
    assert counts(logs) == played(3)
    assert report(logs, "a.json").left_out["voided"] == 2
    assert rows(logs.enrolments["learner", "withdrawn"]) == [("7", None), ("8", "2024-03-14")]


def test_an_answer_counts_once_from_open_edx_and_from_moodle(tmp_path):
    block = activity("cmi.interaction", "https://x.org/xblock/block-v1:a")
    part = {"parent": [block], "grouping": [activity("course", C1)]}

    def moodle(number, kind, verb, name, learner="7"):
        made = statement(number, kind, verb, learner)
        info = {"http://lrs.learninglocker.net/define/extensions/info": {"event_name": name}}
        return made | {"context": made["context"] | {"extensions": info}}

    content = lines(
        statement(1, verb="attempted", object=block),
        statement(2, verb="evaluated", object=block),
        statement(3, verb="evaluated", object=block, context={"contextActivities": part}),
        moodle(4, "attempt", "completed", r"\mod_quiz\event\attempt_submitted"),
        moodle(5, "cmi.interaction", "answered", r"\mod_quiz\event\attempt_submitted"),
        moodle(6, "submission", "scored", r"\mod_assign\event\submission_graded"),
        moodle(7, "course", "edited", r"\core\event\course_updated", "teacher"),
        statement(8, learner="teacher"),
    )
    assert counts(load(tmp_path, {"a.json": content})) == [("7", C1, "2024-03-14", "problem", 2)]


def test_no_address_is_kept_and_tables_may_still_use_them(tmp_path):
    actors = [
        {"mbox": "mailto:Zoe@example.org"},
        {"mbox_sha1sum": ZOE},
        {"mbox": "mailto:al@x.org"},
    ]
    files = {
        "a.json": lines(*(statement(n, actor=actor) for n, actor in enumerate(actors))),
        "excluded.csv": "learner\n AL@x.org\n",
        "roster.csv": f"learner,course\nmailto:zoe@example.org,{C1}\nal@x.org,{C1}\n",
        "outcomes.csv": f"learner,course,dropout\nzoe@example.org,{C1},1\n",
    }
    logs = load(tmp_path, files)
    assert logs.enrolments["learner", "dropout", "listed"].rows() == [(ZOE, True, True)]
    assert counts(logs) == [(ZOE, C1, "2024-03-14", "video", 2)]
    # An opt-out holds as well in another export that goes by the address itself.
    logs = load(tmp_path, {"plain.csv": HEADER + "al@x.org,C2,2024-03-14,video\n"})
    assert logs.enrolments["learner"].to_list() == [ZOE]
