import random
from datetime import date, timedelta

import pytest

from flpadpm.synthetic import synthetic_logs
from institution_node.check import show, summarise
from institution_node.logs.calendar.drafts import draft_tables, write_drafts
from presentation.failure import BadInput
from tests.institution_node.logs.folders import HEADER, load, rows


def on(day):
    return date(2022, 9, 5) + timedelta(days=day)


def log():
    """Three runs of 200 days: the last two overlap, and the export ends within the last."""
    rng, lines = random.Random(0), []
    for start in (0, 365, 480):
        for learner in range(60):
            last = min(600, start + rng.choice([50, 200, 200]))
            lines += (
                f"{start}-{learner},C,{on(day)},video\n"
                for day in range(start, last)
                if rng.random() < (0.03 if 100 <= day < 114 else 0.5)
            )
    return HEADER + "".join(lines)


def test_drafts_find_the_runs_and_the_lull_and_count_only_once_confirmed(tmp_path, capsys):
    logs = load(tmp_path, {"a.csv": log()})
    show(summarise(logs))
    assert "suggests these rows for courses.csv" in capsys.readouterr().out
    drafts = write_drafts(logs, tmp_path)
    assert [path.read_text() for path in drafts] == [
        f"course,start,end\nC,{on(0)},{on(199)}\nC,{on(365)},{on(564)}\nC,{on(480)},\n",
        f"start,end\n{on(100)},{on(113)}\n",
    ]
    unconfirmed = load(tmp_path, {})
    assert (rows(unconfirmed.courses["course", "start"]), len(unconfirmed.breaks)) == (
        [("C", None)],
        0,
    )
    with pytest.raises(BadInput, match="may hold corrections"):
        write_drafts(logs, tmp_path)

    for path in drafts:
        path.rename(path.with_name(path.name.replace(".draft", "")))
    confirmed = load(tmp_path, {})
    assert confirmed.enrolments["course"].value_counts()["count"].to_list() == [60, 60, 60]
    assert write_drafts(confirmed, tmp_path) == []


def test_courses_that_fade_until_the_next_term_suggest_no_break():
    assert not [seed for seed in range(6) if draft_tables(synthetic_logs(600, seed=seed))]
