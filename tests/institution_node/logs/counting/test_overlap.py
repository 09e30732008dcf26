import random
from collections import Counter
from datetime import datetime, timedelta

import pytest

from institution_node.logs.counting import keys, overlap
from institution_node.logs.files import text
from presentation.frames import write_frame
from tests.institution_node.logs.folders import HEADER, counts, load, report


@pytest.mark.parametrize("seed", range(6))
def test_an_event_counts_as_often_as_the_file_that_has_it_most(tmp_path, monkeypatch, seed):
    if seed % 2:  # take the paths of a large folder
        monkeypatch.setattr(text, "BLOCK_BYTES", 2000)
        monkeypatch.setattr(keys, "SLICE_ROWS", 15)
        monkeypatch.setattr(overlap, "EVENTS_PER_PASS", 150)
    rng = random.Random(seed)
    times = [datetime(2024, 3, 1) + timedelta(hours=5 * n) for n in range(20)]
    log = sorted(
        (rng.choice(times), rng.choice("abc"), rng.choice("XY"), rng.choice(["video", "wiki"]))
        for _ in range(300)
    )
    exports = [
        log[: rng.randrange(100, 200)],
        log[80:250],
        log[250:],
        log[250:],
        rng.sample(log, 40),
    ]
    union = Counter()
    for export in exports:
        union |= Counter(export)
    expected = Counter(
        (who, course, str(t.date()), act) for t, who, course, act in union.elements()
    )

    files = {
        f"{n}.csv": HEADER
        + "".join(f"{who},{course},{t},{act}\n" for t, who, course, act in export)
        for n, export in enumerate(exports)
    }
    logs = load(tmp_path, files)
    assert sorted(counts(logs)) == sorted((*key, count) for key, count in expected.items())
    assert logs.counts.equals(logs.counts.sort("enrolment", "date", "action"))
    assert [f.kept + sum(f.left_out.values()) for f in logs.files] == list(map(len, exports))
    assert report(logs, "3.csv").kept == 0


def test_a_later_export_of_daily_totals_replaces_an_earlier_one(tmp_path):
    total = "learner,course,time,action,count\nann,C,2024-03-14,video,{}\n".format
    logs = load(tmp_path, {"noon.csv": total(3), "night.csv": total(5)})
    assert counts(logs) == [("ann", "C", "2024-03-14", "video", 5)]


def test_our_own_counts_are_not_counted_again_even_under_other_settings(tmp_path):
    log = HEADER + "".join(f"=ann,C,2024-03-{day} 23:00:00Z,film\n" for day in (10, 11, 12, 20))
    write_frame(load(tmp_path, {"log.csv": log}).daily_counts(), tmp_path / "counts.csv")
    settings = 'time_zone = "Asia/Tokyo"\n[actions]\nfilm = "video"'
    assert counts(load(tmp_path, {"institution.toml": settings})) == [
        ("=ann", "C", f"2024-03-{day}", "video", 1) for day in (11, 12, 13, 21)
    ]
    (tmp_path / "log.csv").unlink()
    assert len(counts(load(tmp_path, {}))) == 4
