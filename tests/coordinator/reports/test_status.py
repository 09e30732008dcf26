"""`coordinator status`, its page and its health check, and `coordinator export`."""

import json
import re
import subprocess
import sys
import threading

import numpy as np
import pytest
import safetensors.numpy

from coordinator.cli import app
from coordinator.enrolment import initialise
from coordinator.reports.chart import BOTTOM, TOP, chart
from coordinator.store import AttemptRecord, Standing, Status, StoredRun, open_store
from flpadpm_proto.federation_pb2 import LABEL_OUTCOME, Declaration, Plan
from presentation.failure import BadInput, Failure
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from tests.commands import invoke, invoke_json, run
from tests.coordinator.federation import INITIAL, PATIENCE, Light, vanish_in


def test_a_run_can_be_watched_and_exported_while_it_goes_on(federation, tmp_path):
    state, out = ("--state", federation.state), tmp_path / "shared.safetensors"
    where = *state, "--federation", federation.folder
    health = "status", "--health", *where, "--listen", federation.address
    assert "No run has started" in invoke(app, "status", *where)
    reached, go_on = threading.Event(), threading.Event()

    def hold_in_round_3(number):
        if number == 3:
            reached.set()
            go_on.wait(PATIENCE)

    late = Light(0.5, on_train=vanish_in(2))
    federation.serve(a=Light(0.5, on_train=hold_in_round_3), b=Light(0.5), c=Light(0.5), d=late)
    coordinator = federation.start(rounds=4)
    assert reached.wait(PATIENCE)
    (federation.folder / "member-d.pem").unlink()
    federation.enrol("e")
    during = invoke_json(app, "status", *where)
    assert "Serving" in invoke(app, *health)
    with pytest.raises(Failure, match="is not serving"):
        other = initialise(tmp_path / "other", tmp_path / "other-state").state
        invoke(app, "status", "--health", "--state", other, "--listen", federation.address)
    assert invoke_json(app, "export", *state, "--out", out)["rounds_done"] == 2
    go_on.set()
    result = coordinator.result(PATIENCE)

    assert during["running"]
    assert [(r["status"], r["rounds_done"]) for r in during["runs"]] == [("unfinished", 2)]
    assert [(m["name"], m["in_sums"], m["dropouts"], m["listed"]) for m in during["members"]] == [
        *((name, 2, 0, True) for name in "abc"),
        ("d", 1, 1, False),
        ("e", None, None, True),
    ]
    for name, values in safetensors.numpy.load_file(out).items():
        np.testing.assert_allclose(values, INITIAL[name] + 2 * 0.5, atol=1e-4)
    after = invoke(app, "status", *state)
    assert "No coordinator is running" in after
    assert re.search(rf"{result.run} +finished +flpadpm +4 of 4", after)
    with pytest.raises(Failure, match="is not serving"):
        invoke(app, *health)


@pytest.fixture
def state(tmp_path):
    """An abandoned run of 3 rounds, the second of which took two attempts, and an empty one."""
    state = initialise(None, tmp_path / "state").state
    plan = Plan(model="flpadpm", rounds=9, label=LABEL_OUTCOME)
    members = [Identity.generate(name, Role.MEMBER).certificate for name in ("A & M", "b", "c")]
    everyone = frozenset(member.fingerprint for member in members)
    with open_store(state) as store:
        for name in "first", "second":
            empty = StoredRun(name, Status.UNFINISHED, plan, plan, False, {"w": [1]}, 0)
            store.start_run(empty, bytes(4))
        for member in members:
            store.record_member("first", member, Standing.TRAINS, Declaration(), "<script>")
        for number, failure in (1, None), (2, "too few"), (2, None), (3, None):
            left = {members[0].fingerprint: "it left"} if failure else {}
            summed, norm = (frozenset(), None) if failure else (everyone, 1 / number)
            attempt = store.begin_attempt("first", number)
            record = AttemptRecord(number, attempt, number, summed, left, everyone, norm, failure)
            store.end_attempt("first", record, None if failure else np.float32(number).tobytes())
    return state


def test_the_page_tells_the_run_and_keeps_members_words_as_text(state, tmp_path):
    out = tmp_path / "run.html"
    invoke(app, "status", "--state", state, "--run", "first", "--out", out)
    page = " ".join(out.read_text().split())
    assert "abandoned, with 3 of 9 rounds done. The median round took 3.00 s and summed 3" in page
    assert "Members: 3. Dropouts: 1. Failed attempts: 1." in page
    assert (page.count("<polyline"), page.count('<rect class="some" x="1" width="1"')) == (3, 1)
    assert "A &amp; M refused: &lt;script&gt;" in page
    invoke(app, "status", "--state", state, "--out", out)
    assert "with 0 of 9 rounds done" in out.read_text()


@pytest.mark.parametrize("values", [[0.0], [3, 3], [0.3] * 999 + [120.0], [1e-7] * 100_000])
def test_a_chart_stays_small_and_in_its_frame_and_shows_a_lone_peak(values):
    drawn = chart(values)
    heights = [float(point.split(",")[1]) for point in drawn.band.split()]
    assert len(heights) <= 500 and TOP <= min(heights) <= max(heights) <= BOTTOM
    assert (min(heights) < max(heights) - 50) == (len(set(values)) > 1)


def test_an_earlier_run_is_exported_by_its_id(state, tmp_path):
    out = tmp_path / "first.safetensors"
    invoke(app, "export", "--state", state, "--run", "first", "--out", out)
    assert safetensors.numpy.load_file(out)["w"].tolist() == [3]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["status", "--run", "third"], "no run 'third'"),
        (["status", "--out", "run.pdf"], "end in .html"),
        (["status", "--state", "nowhere"], "no coordinator's state"),
        (["export", "--out", "runs.sqlite"], "end in .safetensors"),
        (["export", "--out", "a.safetensors", "--state", "nowhere"], "no run in"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(state, tmp_path, monkeypatch, arguments, words):
    monkeypatch.setenv("FLPADPM_STATE", str(state))
    monkeypatch.chdir(tmp_path)
    before = set(tmp_path.iterdir())
    with pytest.raises(BadInput, match=words):
        invoke(app, *arguments)
    assert set(tmp_path.iterdir()) == before


def test_status_and_the_health_checks_import_nothing_heavy(state):
    code = f"""
import sys, coordinator.cli, coordinator.reports.health
import institution_node.cli, institution_node.state.location
coordinator.cli.app(["status", "--state", {str(state)!r}], standalone_mode=False)
sys.exit(" ".join({{"torch", "polars"}} & set(sys.modules)) or 0)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_json_log_holds_nothing_else_down_to_the_last_error():
    flags = "--listen", "127.0.0.1:0", "--wait-limit", "0.1", "--log-format", "json"
    done = run("coordinator", "run", *flags)
    first, *_, last = map(json.loads, done.stderr.splitlines())
    assert (first["level"], first["message"][:12]) == ("info", "Listening on")
    assert (done.returncode, last["level"], last["message"][:13]) == (1, "error", "Too few nodes")
