import random
import subprocess
import sys
from dataclasses import fields
from zipfile import ZipFile

import polars as pl
import pytest

from institution_node.logs.counting.events import Events
from institution_node.logs.folder import load_logs
from tests.institution_node.logs.folders import HEADER


@pytest.fixture
def data(tmp_path):
    """Three exports that overlap, and are cut in the middle of a day."""
    rng = random.Random(0)
    log = [
        f"{rng.choice(['ann', 'bo', 'Zed', 'dee'])},{rng.choice('XY')},"
        f"2024-03-{10 + n // 48} {n // 2 % 24:02}:{n % 60:02}:00Z,{rng.choice(['video', 'hum'])}\n"
        for n in range(300)
    ]
    log[5] = "ann,X,soon,video\n"
    (tmp_path / "data").mkdir()
    for name, lines in {"1": log[:130], "2": log[80:230], "3": log[170:]}.items():
        (tmp_path / "data" / f"{name}.csv").write_text(HEADER + "".join(lines))
    return tmp_path / "data"


@pytest.fixture
def parsed(data, monkeypatch, caplog):
    """Loads with and without the cache, compares, and says which files the first parsed."""
    names, each = [], Events.each

    def counted(self, reduce):
        names.append(self.reading.source.name)
        return each(self, reduce)

    def load(cache=data.parent / "cache"):
        names.clear()
        caplog.clear()
        cached, read, warnings = load_logs(data, cache=cache), set(names), caplog.messages
        caplog.clear()
        plain = load_logs(data)
        for field in fields(plain):
            ours, theirs = getattr(cached, field.name), getattr(plain, field.name)
            assert ours.equals(theirs) if isinstance(ours, pl.DataFrame) else ours == theirs
        assert [w for w in warnings if "cannot be written" not in w] == caplog.messages
        return sorted(name.removesuffix(".csv") for name in read)

    monkeypatch.setattr(Events, "each", counted)
    return load


def test_only_what_has_changed_is_parsed_again(data, parsed):
    script = "import sys, pathlib, institution_node.logs.folder as f\n"
    script += "data = pathlib.Path(sys.argv[1]); f.load_logs(data, cache=data.parent / 'cache')"
    at_once = [subprocess.Popen([sys.executable, "-c", script, data]) for _ in range(2)]
    assert [process.wait() for process in at_once] == [0, 0]
    assert parsed() == []
    (data / "0.csv").write_text(HEADER + "new,A,2024-03-09,video\n")
    assert parsed() == ["0"]
    (data / "0.csv").write_text(HEADER + "new,B,2024-03-09,video\n")
    (data / "institution.toml").write_text('name = "North"')
    assert parsed() == ["0"]
    (data / "institution.toml").write_text('time_zone = "Asia/Tokyo"')
    assert parsed() == ["0", "1", "2", "3"]

    for name in "123":
        (data / f"{name}.csv").unlink()
    assert parsed() == []
    cache = data.parent / "cache"
    assert [path.stat().st_mode & 0o777 for path in (cache, *cache.iterdir())] == [0o700, 0o600]


def test_a_file_is_parsed_again_when_one_that_it_depends_on_changes(data, parsed):
    (data / "log.csv").write_text("enrollment_id,time,event,object\n1,2024-03-10,video,x\n")
    for learner in ("eve", "fay"):
        owners = f"enrollment_id,username,course_id\n1,{learner},K\n"
        (data / "enrollment_train.csv").write_text(owners)
        assert "log" in parsed()


def test_a_damaged_or_unwritable_cache_only_costs_time(data, parsed):
    parsed()
    for number, path in enumerate((data.parent / "cache").iterdir()):
        content = bytearray(path.read_bytes())
        content[len(content) // 2] ^= 1
        path.write_bytes(content[: len(content) // (1 + number % 2)])
    assert parsed() == ["1", "2", "3"]
    assert parsed() == []
    assert parsed(cache=data / "1.csv" / "cache") == ["1", "2", "3"]


def test_nothing_is_kept_of_a_learner_who_opts_out(data, parsed):
    def learners():
        archives = map(ZipFile, (data.parent / "cache").iterdir())
        return {who for zip in archives for who in pl.read_ipc(zip.read("0.arrow"))["learner"]}

    parsed()
    assert learners() == {"ann", "bo", "Zed", "dee"}
    (data / "excluded.csv").write_text("learner\nzed\nnobody\n")
    parsed()
    assert learners() == {"ann", "bo", "dee"}
    assert parsed() == []
