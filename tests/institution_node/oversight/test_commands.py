"""The report as a page, the preview of a run, and erasure."""

import contextlib
import html
import re
import shlex

import polars as pl
import pytest

from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from institution_node.cli import app
from institution_node.logs.folder import load_logs
from institution_node.oversight.wording import at_most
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
    outputs = [tmp_path / name for name in ("risks.csv", "risks.parquet", "counts.csv")]
    for out in outputs[:2]:
        invoke(app, "predict", *place, "--day", 20, "--out", out)
    invoke(app, "check", *place, "--counts", outputs[2])
    state, risks = tmp_path / "state", pl.read_csv(outputs[0])
    learner = pl.read_csv(tmp_path / "logs" / "outcomes.csv").join(
        pl.read_csv(outputs[2]), on="learner"
    )["learner"][0]
    model, spent = (state / "model.safetensors").read_bytes(), Ledger(state).runs()
    with locked(state), pytest.raises(Failure, match="in use"):
        invoke(app, "erase", *place, "--learner", learner)
    with pytest.raises(BadInput, match="has that id"):
        invoke(app, "erase", *place, "--learner", "nobody")

    done = invoke_json(app, "erase", *place, "--learner", learner)
    assert all(done["outputs"][str(out)] for out in outputs)
    assert pl.read_csv(outputs[0]).equals(risks.filter(pl.col("learner") != learner))
    assert learner not in pl.read_parquet(outputs[1])["learner"]
    for path in (outputs[2], *state.rglob("*")):
        assert path.is_dir() or learner.encode() not in path.read_bytes()
    assert (state / "model.safetensors").read_bytes() != model
    assert Ledger(state).runs() == spent
    invoke(app, "predict", *place, "--day", 20, "--out", outputs[0])
    assert set(pl.read_csv(outputs[0])["learner"]) == set(risks["learner"]) - {learner}

    (tmp_path / "logs" / "excluded-on-request.csv").unlink()  # as in a fresh export folder
    for command in (["predict", "--out", outputs[0]], ["serve"]):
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
