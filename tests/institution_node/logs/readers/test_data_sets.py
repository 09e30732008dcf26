import csv
import gzip
from collections import Counter

import polars as pl
import pyarrow.dataset

from institution_node.logs.folder import load_logs
from tests.institution_node.logs.folders import counts, load, refusal, rows

KDD = {
    "train/enrollment_train.csv": "enrollment_id,username,course_id\n1,ann,C1\n2,,C1\n3,ann,C2\n",
    "train/log_train.csv": "enrollment_id,time,source,event,object\n"
    + "1,2014-06-14T09:38:29,server,nagivate,o\n" * 2
    + "2,2014-06-15T09:38:29,browser,video,o\n",
    "train/truth_train.csv": "1,0\n2,1\n",
    "date.csv": "course_id,from,to\nC1,2014-06-12,2014-07-11\nC2,2014-05-26,2014-06-24\n",
    "object.csv": "course_id,module_id,category,children,start\nC1,m,video,,2014-01-01T00:00:00\n",
    "sampleSubmission.csv": "3,0\n",
}
COURSE = "code_module,code_presentation"
OULAD = {
    "studentVle.csv": f"{COURSE},id_student,id_site,date,sum_click\n"
    + "AAA,2013J,11,500,-3,4\n" * 2
    + "BBB,2014B,12,501,2,1\n",
    "vle.csv": f"id_site,{COURSE},activity_type,week_from\n"
    "500,AAA,2013J,quiz,?\n501,BBB,2014B,forumng,1\n",
    "courses.csv": f"{COURSE},module_presentation_length\nAAA,2013J,268\nBBB,2014B,234\n",
    "studentRegistration.csv": f"{COURSE},id_student,date_registration,date_unregistration\n"
    "AAA,2013J,11,-30,?\nAAA,2013J,13,,12\n",
    "studentInfo.csv": f"{COURSE},id_student,final_result\n"
    "AAA,2013J,11,Pass\nAAA,2013J,13,Withdrawn\n",
    "assessments.csv": f"{COURSE},id_assessment,date\nAAA,2013J,1,19\n",
}


def test_kdd(tmp_path):
    logs = load(tmp_path, KDD)
    assert counts(logs) == [
        ("2", "C1", "2014-06-15", "video", 1),
        ("ann", "C1", "2014-06-14", "navigate", 2),
    ]
    assert logs.enrolments.select("learner", "course", "dropout").rows() == [
        ("2", "C1", True),
        ("ann", "C1", False),
        ("ann", "C2", None),
    ]
    assert rows(logs.courses)[0] == ("C1", "2014-06-12", "2014-07-11", "C1", None)
    (tmp_path / "train/enrollment_train.csv").unlink()
    assert "Add enrollment_train.csv" in refusal(tmp_path, {})


def test_xuetangx(tmp_path):
    header = "enroll_id,username,course_id,session_id,action,object,time\n"
    logs = load(tmp_path, {
        "train_log.csv": header + "1,5,c/1,s,play_video,o,2016-10-14T09:38:29\n",
        "test_log.csv": header + "2,6,c/1,s,close_courseware,,2016-10-15T09:38:29\n",
        "train_truth.csv": "enroll_id,truth\n1,0\n",
        "test_truth.csv": "enroll_id,truth\n2,1\n",
        "course_info.csv": "id,course_id,start,end,course_type,category\n"
        "1,c/1,2016-10-13 08:00:00,2016-12-31 23:30:00,0,art\n",
    })  # fmt: skip
    assert counts(logs) == [
        ("5", "c/1", "2016-10-14", "video", 1),
        ("6", "c/1", "2016-10-15", "page_close", 1),
    ]
    assert logs.enrolments["dropout"].to_list() == [False, True]
    assert rows(logs.courses) == [("c/1", "2016-10-13", "2016-12-31", "c/1", "art")]


def test_oulad(tmp_path):
    logs = load(tmp_path, OULAD)
    assert counts(logs) == [
        ("11", "AAA-2013J", "2013-09-28", "problem", 8),
        ("12", "BBB-2014B", "2014-02-03", "discussion", 1),
    ]
    assert rows(logs.enrolments.drop("listed"))[:2] == [
        ("11", "AAA-2013J", "2013-09-01", None, None),
        ("13", "AAA-2013J", None, "2013-10-13", None),
    ]
    assert rows(logs.courses)[0] == ("AAA-2013J", "2013-10-01", "2014-06-26", "AAA", None)
    assert rows(logs.breaks) == [("2013-12-15", "2013-12-28", "AAA-2013J")]
    assert not logs.has_outcomes

    own = {"institution.toml": 'oulad_label = "withdrawal"', "breaks.csv": "start,end\n"}
    logs = load(tmp_path, own)
    assert logs.enrolments["dropout"].to_list() == [False, True, None]
    assert logs.breaks.is_empty()
    (tmp_path / "vle.csv").unlink()
    assert "needs vle.csv" in refusal(tmp_path, {})


def test_real_kdd_agrees_with_a_count_by_the_standard_library(real_data):
    folder = real_data / "kddcup2015" / "raw"

    def records(name):
        with gzip.open(folder / f"{name}_train.csv.gz", "rt") as file:
            return list(csv.reader(file))

    owners = {number: (name or number, course) for number, name, course in records("enrollment")}
    expected = Counter(
        (*owners[number], time[:10], event.replace("nagivate", "navigate"))
        for number, time, _, event, _ in records("log")[1:]
    )
    logs = load_logs(folder)
    assert {row[:4]: row[4] for row in counts(logs)} == expected
    labels = logs.enrolments.select("learner", "course", "dropout").rows()
    assert set(labels) == {(*owners[number], truth == "1") for number, truth in records("truth")}


def test_real_oulad_agrees_with_a_count_by_arrow(real_data):
    clicks = pyarrow.dataset.dataset(real_data / "oulad" / "studentVle_ds", partitioning="hive")
    keys = ["code_module", "code_presentation", "date"]
    sums = clicks.to_table([*keys, "sum_click"]).group_by(keys).aggregate([("sum_click", "sum")])
    expected = {
        (f"{row['code_module']}-{row['code_presentation']}", row["date"]): row["sum_click_sum"]
        for row in sums.to_pylist()
    }
    logs = load_logs(real_data / "oulad")
    courses = logs.enrolments.join(logs.courses, on="course", maintain_order="left")
    found = (
        logs.counts.hstack(courses.select("course", "start")[logs.counts["enrolment"]])
        .group_by("course", day=(pl.col("date") - pl.col("start")).dt.total_days())
        .agg(pl.sum("count"))
    )
    assert {(course, day): count for course, day, count in found.rows()} == expected
    assert (logs.enrolments.height, logs.courses.height) == (32_593, 22)
    # Five presentations lack the same two days, and a sixth lacks two others.
    assert logs.gaps.group_by("start", "end").len()["len"].sort().to_list() == [1, 5]
    assert not any(file.unmapped or file.left_out for file in logs.files)
