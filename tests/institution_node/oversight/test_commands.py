"""The report as a page, the preview of a run, and erasure."""

import contextlib
import html
import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from institution_node.cli import app
from institution_node.logs.folder import load_logs
from institution_node.oversight.wording import at_most
from institution_node.state.location import note_served
from institution_node.state.outputs import outputs
from presentation.failure import BadInput, Failure
from privacy.budget.audit import SENT
from privacy.budget.ledger import Ledger
from privacy.state_folder import locked
from tests.commands import invoke, invoke_json
from tests.institution_node.nodes import SHARED, node_of, run_of, train_all

SCRIPT = '<script>"1"</script>'


@pytest.fixture
def place(tmp_path):
    write_folder(synthetic_logs(200), tmp_path / "logs")
    node = node_of(tmp_path / "state", load_logs(tmp_path / "logs"))
    train_all(node, run_of("one"))
    node.note(SENT, run="one", to=SCRIPT, bytes=1)
    node.finish(SHARED)
    node.catch_up()
    return "--data", tmp_path / "logs", "--state", tmp_path / "state"


def test_the_page_stands_alone_shows_the_figures_and_keeps_text_as_text(place, tmp_path):
    report = invoke_json(app, "privacy-report", *place, "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page
    assert not re.search(r"(src|href)=\"(?!data:)|url\(|https?:", page)
    text = html.unescape(re.sub("<.*?>", " ", page))
    noise = report["runs"][0]["mechanisms"][1]["noise_multiplier"]
    for fact in (
        SCRIPT,
        f"ε = {at_most(report['epsilon'])}",
        f"{noise:g}",
        report["accountant"],
        "Northfield",
    ):
        assert fact in text
    counted = report["lifetime"]["epsilon"]
    assert report["runs"][-1]["lifetime_epsilon"] == counted > report["epsilon"]
    assert f">{at_most(counted)}</text>" in page
    test = report["membership_test"]
    assert 0.93 < test["accuracy"] < 0.953
    assert 0.14 < test["detections"] < 0.201


def test_a_preview_spends_nothing_and_foretells_the_run(place, tmp_path):
    before = (tmp_path / "state" / "ledger.sqlite").read_bytes()
    preview = invoke_json(
        app, "privacy-report", *place, "--preview", "--rounds", 4, "--local-steps", 2
    )
    assert (tmp_path / "state" / "ledger.sqlite").read_bytes() == before

    train_all(node_of(tmp_path / "state", load_logs(tmp_path / "logs")), run_of("two"))
    report = invoke_json(app, "privacy-report", *place)
    assert preview["run"]["learners"] == report["runs"][1]["learners"]
    assert preview["after"]["epsilon"] == pytest.approx(report["epsilon"], rel=0.02)
    assert preview["after"]["lifetime"]["runs_left"] == report["lifetime"]["runs_left"] == 3


def test_a_preview_needs_no_state_and_makes_none(tmp_path):
    write_folder(synthetic_logs(100), tmp_path / "logs")
    shown = invoke(app, "privacy-report", "--data", tmp_path / "logs", "--preview", "--epsilon", 1)
    assert "Its ε would be at most 1.00" in shown
    assert not (tmp_path / "home").exists()


def test_an_erased_learner_is_gone_from_outputs_state_and_later_lists(place, tmp_path):
    written = [tmp_path / name for name in ("risks.csv", "risks.parquet", "counts.csv")]
    for out in written[:2]:
        invoke(app, "predict", *place, "--day", 20, "--out", out)
    invoke(app, "check", *place, "--counts", written[2])
    state, risks = tmp_path / "state", pl.read_csv(written[0])
    learner = pl.read_csv(tmp_path / "logs" / "outcomes.csv").join(
        pl.read_csv(written[2]), on="learner"
    )["learner"][0]
    model, spent = (state / "model.safetensors").read_bytes(), Ledger(state).runs()
    with locked(state), pytest.raises(Failure, match="in use"):
        invoke(app, "erase", *place, "--learner", learner)
    with pytest.raises(BadInput, match="has that id"):
        invoke(app, "erase", *place, "--learner", "nobody")

    done = invoke_json(app, "erase", *place, "--learner", learner)
    assert all(done["outputs"][str(out)] for out in written)
    assert pl.read_csv(written[0]).equals(risks.filter(pl.col("learner") != learner))
    assert learner not in pl.read_parquet(written[1])["learner"]
    for path in (written[2], *state.rglob("*")):
        assert path.is_dir() or learner.encode() not in path.read_bytes()
    assert (state / "model.safetensors").read_bytes() != model
    assert Ledger(state).runs() == spent
    invoke(app, "predict", *place, "--day", 20, "--out", written[0])
    assert set(pl.read_csv(written[0])["learner"]) == set(risks["learner"]) - {learner}

    (tmp_path / "logs" / "excluded-on-request.csv").unlink()  # as in a fresh export folder
    for command in (["predict", "--out", written[0]], ["serve"]):
        with pytest.raises(BadInput, match="lacks the list of them"):
            invoke(app, *command, *place)


def test_erasure_without_the_nodes_state_is_refused_and_not_reported_as_done(place, tmp_path):
    data = place[:2]
    learner = pl.read_csv(tmp_path / "logs" / "outcomes.csv")["learner"][0]
    invoke(app, "check", *data, "--counts", tmp_path / "c.csv")  # It uses the default place.
    for wrong in ([], ["--state", tmp_path / "stat"]):
        with pytest.raises(BadInput, match="nothing was erased"):
            invoke(app, "erase", *data, *wrong, "--learner", learner)
    assert not (tmp_path / "logs" / "excluded-on-request.csv").exists()


def test_a_node_stopped_before_its_model_was_built_builds_it_when_it_starts(
    place, tmp_path, caplog
):
    caplog.set_level("INFO")
    model = tmp_path / "state" / "model.safetensors"
    built = model.read_bytes()
    model.unlink()
    invoke(app, "serve", *place, "--once")
    assert len(model.read_bytes()) == len(built)
    suggested = shlex.split(caplog.messages[-1].partition("ready: institution_node ")[2])
    with contextlib.chdir(tmp_path):
        assert "at-risk.html" in invoke(app, *suggested)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["evaluate", "--out", "measures.html"], r"end in \.json, \.csv or \.parquet"),
        (["check", "--counts", "notes.txt"], r"end in \.csv or \.parquet"),
        (["serve", "--federation", "federation", "--coordinator", "host"], "not an address"),
    ],
)
def test_a_mistyped_value_is_refused_before_any_work(command, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        invoke(app, *command, "--data", tmp_path / "absent", "--state", tmp_path / "state")
    assert not (tmp_path / "state").exists()


def test_commands_without_a_state_find_the_node_that_served_the_data(place, tmp_path):
    data, early, late = place[:2], tmp_path / "early.csv", tmp_path / "late.csv"
    invoke(app, "check", *data, "--counts", early)  # before the node has served
    note_served(tmp_path / "state", tmp_path / "logs")
    invoke(app, "check", *data, "--counts", late)
    assert outputs(tmp_path / "state") == [late]
    assert invoke_json(app, "privacy-report", *data, "--preview")["earlier_runs"] == 1

    learner = pl.read_csv(early)["learner"][0]
    invoke(app, "erase", *data, "--learner", learner)
    files = (early, late, *filter(Path.is_file, (tmp_path / "home").rglob("*")))
    assert not [path for path in files if learner.encode() in path.read_bytes()]


@pytest.mark.parametrize(
    "command",
    ["predict --out", "evaluate --out", "paths --out", "patterns --out", "check --counts"],
)
def test_no_output_replaces_an_input(place, tmp_path, command):
    (tmp_path / "link").symlink_to(tmp_path / "logs")
    for out in (tmp_path / "logs" / "activity.parquet", tmp_path / "link" / "outcomes.csv"):
        before = out.read_bytes()
        with pytest.raises(BadInput, match="would replace it"):
            invoke(app, *command.split(), out, *place)
        assert out.read_bytes() == before
    if command.startswith(("predict", "check")):
        for _ in range(2):
            invoke(app, *command.split(), tmp_path / "logs" / "weekly.csv", *place)
