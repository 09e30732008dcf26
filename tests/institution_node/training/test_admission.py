"""The ledger across runs and restarts, and what a node's policy refuses."""

import shutil
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from flpadpm.institutions import with_enrolments
from flpadpm.synthetic import synthetic_logs
from flpadpm_proto.federation_pb2 import LABEL_INACTIVITY
from institution_node.oversight.report import privacy_report
from institution_node.policy import Refusal
from institution_node.state.enrolment import open_state
from institution_node.state.tensor_file import load_tensors
from institution_node.training.run_training import CHECKPOINT, _Checkpoint
from models.assembly import build
from presentation.failure import Failure
from privacy.budget.ledger import Ledger
from tests.institution_node.nodes import SHARED, node_of, run_of, train_all


@pytest.fixture(scope="module")
def logs():
    return synthetic_logs(80)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def test_restarts_and_repeated_rounds_draw_on_one_allowance_and_one_count(state, logs):
    node = node_of(state, logs)
    node.join(run_of("one"))
    updates = [node.train(1, SHARED) for _ in range(2)]
    assert not np.array_equal(*updates)
    first = Ledger(state).run("one")

    assert train_all(node_of(state, logs), run_of("one")) == 4 + 3 - 2
    assert train_all(node_of(state, logs), run_of("one")) == 0
    (last,) = Ledger(state).runs()
    assert (first.steps, last.steps, last.budget) == (4, 14, first.budget)
    assert 2.5 < privacy_report(state, None)["epsilon"] <= 3


def test_learners_at_the_cap_sit_out_and_a_new_cohort_has_a_fresh_budget(state, logs):
    old = with_enrolments(logs, logs.enrolments["learner"] < "s000040")
    policy = {"epsilon": 3, "lifetime_epsilon": 5}
    for name, cohort in (("1", old), ("2", logs), ("3", logs), ("4", logs)):
        assert train_all(node_of(state, cohort, **policy), run_of(name)) == 7
    first, second, third, fourth = (set(members) for _, members in Ledger(state).entries())
    assert first < second
    assert third == second - first
    assert not fourth

    report = privacy_report(state, None)
    totals = [run["total_epsilon"] for run in report["runs"]]
    assert totals[0] <= 3 < totals[1] == pytest.approx(totals[3], abs=0.1)
    assert report["epsilon"] <= report["lifetime"]["epsilon"] <= 5
    assert (report["lifetime"]["runs_left"], report["lifetime"]["learners_at_cap"]) == (
        0,
        len(second),
    )


def test_a_run_without_dp_is_unbounded_for_those_in_it_alone(state, logs):
    old = with_enrolments(logs, logs.enrolments["learner"] < "s000040")
    for name, cohort, dp in (("open", old, False), ("private", logs, True)):
        node = node_of(state, cohort, dp=dp)
        node.join(run_of(name))
        node.train(1, SHARED)
    (_, exposed), (_, protected) = Ledger(state).entries()
    assert len(exposed) and len(protected) and not set(exposed) & set(protected)
    report = privacy_report(state, None)
    assert [run["epsilon"] is None for run in report["runs"]] == [True, False]
    assert (report["epsilon"], report["lifetime"]["learners_unbounded"]) == (None, len(exposed))


def test_a_runs_learners_are_fixed_at_its_start(state, logs):
    few = with_enrolments(logs, logs.enrolments["learner"] < "s000020")
    node_of(state, few).join(run_of("one"))
    grown = node_of(state, logs)
    grown.join(run_of("one"))
    assert grown._training.examples.learners == len(Ledger(state).learners("one")) <= 20


def test_every_parameter_gets_noise_even_where_no_learner_is_left_to_train_on(state, logs):
    unlabelled = replace(
        logs, enrolments=logs.enrolments.with_columns(dropout=pl.lit(None, pl.Boolean))
    )
    node = node_of(state, unlabelled)
    node.join(run_of("one"))
    before = {name: value.clone() for name, value in node._training.model.state_dict().items()}
    assert np.isfinite(node.train(1, SHARED)).all()
    _, after = load_tensors(state / CHECKPOINT, _Checkpoint)
    assert min((after[name] != value).float().mean() for name, value in before.items()) > 0.7


def test_local_parameters_survive_a_restart_and_start_fresh_in_the_next_run(state, logs):
    def keys(node, run):
        node.join(run)
        return node._training.model.patterns.keys.weight.detach().clone()

    node = node_of(state, logs)
    fresh = keys(node, run_of("one"))
    node.train(1, SHARED)
    trained = keys(node, run_of("one"))
    assert not trained.equal(fresh)
    assert keys(node_of(state, logs), run_of("one")).equal(trained)
    assert keys(node_of(state, logs), run_of("two")).equal(fresh)


@pytest.mark.parametrize(
    ("changes", "policy", "reason"),
    [
        ({"model": "flpadpm-paper"}, {"models": ["flpadpm"]}, "accepts only the models flpadpm"),
        ({"model": "os.system"}, {}, "accepts only the models"),
        ({"rounds": 2**31, "local_steps": 2**31}, {}, "number of steps"),
        ({"local_steps": 0}, {}, "number of steps"),
        ({"learning_rate": float("nan")}, {}, "learning rate"),
        ({"label": LABEL_INACTIVITY, "horizon_days": 10**9}, {}, "horizon"),
        ({"nodes_per_round": 2}, {}, "asks for at least 3"),
        ({}, {"min_threshold": 4}, "at least 4 members"),
        ({"model": "flpadpm-paper"}, {"score_only": True}, "cannot score untrained"),
    ],
)
def test_a_plan_outside_the_policy_is_refused_and_costs_nothing(
    state, logs, changes, policy, reason
):
    with pytest.raises(Refusal, match=reason):
        node_of(state, logs, **policy).join(run_of("one", **changes))
    assert Ledger(state).runs() == []


def test_a_run_cannot_come_back_changed_late_or_under_a_stricter_policy(state, logs):
    node = node_of(state, logs)
    node.join(run_of("one"))
    with pytest.raises(Refusal, match="has changed"):
        node.join(run_of("one", local_steps=1))
    for stricter in ({"epsilon": 1}, {"delta": 1e-7}, {"lifetime_epsilon": 5}):
        with pytest.raises(Refusal, match="weaker privacy policy"):
            node_of(state, logs, **stricter).join(run_of("one"))
    with pytest.raises(Refusal, match="no round 5"):
        node.train(5, SHARED)
    with pytest.raises(Refusal, match="parameters"):
        node.train(1, SHARED[1:])
    node.join(run_of("two"))
    with pytest.raises(Refusal, match="joined another run"):
        node.join(run_of("one"))
    node.finish(SHARED)
    with pytest.raises(Refusal, match="has finished"):
        node.join(run_of("two"))


@pytest.mark.parametrize("harm", ["removed", "emptied", "cut", "one digit", "an old copy"])
def test_a_lost_or_damaged_ledger_stops_the_node(state, logs, harm):
    node, path = node_of(state, logs), state / "ledger.sqlite"
    shutil.copy(path, state / "old")
    node.join(run_of("one"))
    node.train(1, SHARED)
    content = path.read_bytes()
    assert b"s0000" not in content + (state / "audit.jsonl").read_bytes()
    path.unlink()
    replacement = {
        "emptied": b"",
        "cut": content[: len(content) // 2],
        "one digit": content.replace(b'"steps":2', b'"steps":0'),
        "an old copy": (state / "old").read_bytes(),
    }.get(harm)
    if replacement is not None:
        path.write_bytes(replacement)
    with pytest.raises(Failure, match="will not go on"):
        open_state(state, None)
    assert (path.read_bytes() if path.exists() else None) == replacement


def test_a_ledger_from_earlier_in_the_run_or_a_missing_audit_log_stops_the_node(state, logs):
    node = node_of(state, logs)
    node.join(run_of("one"))
    shutil.copy(state / "ledger.sqlite", state / "old")
    node.train(1, SHARED)  # and never sent
    shutil.copy(state / "old", state / "ledger.sqlite")
    with pytest.raises(Failure, match="lacks steps"):
        node_of(state, logs).join(run_of("one"))
    (state / "audit.jsonl").unlink()
    with pytest.raises(Failure, match=r"audit log .* is missing"):
        open_state(state, None)


def test_without_dp_a_node_with_no_examples_sends_no_zeros(state, logs):
    node = node_of(state, logs, dp=False)
    node.join(run_of("one", label=LABEL_INACTIVITY, horizon_days=365))
    assert node.train(1, SHARED) is None


@pytest.mark.parametrize("model", ["mfcn-vib", "dpm-mts"])
def test_a_convolutional_model_is_noised_throughout_and_resumes_with_its_optimiser(
    state, logs, model
):
    node, run, fresh = (
        node_of(state, logs),
        run_of("one", model=model),
        build(model, course_slots=1, seed=0),
    )
    node.join(run)
    assert node.train(1, fresh.read_shared()).astype(bool).mean() > 0.99
    before = node._training._trainer.snapshot()
    assert all(not before[name].equal(start) for name, start in fresh.state_dict().items())
    (node := node_of(state, logs)).join(run)
    after = node._training._trainer.snapshot()
    assert len(after) == 4 * len(fresh.state_dict())
    assert all(after[name].equal(before[name]) for name in before)
    assert np.isfinite(node.train(2, fresh.read_shared())).all()


def test_kept_guarantees_never_outlive_a_step_or_an_edit(state, logs):
    def epsilon():
        return privacy_report(state, None)["epsilon"]

    (node := node_of(state, logs)).join(run_of("one"))
    before = epsilon()
    node.train(1, SHARED)
    after, kept = epsilon(), state / "guarantees.json"
    written = kept.stat().st_mtime_ns
    assert before < after == epsilon() and kept.stat().st_mtime_ns == written
    for harm in (kept.read_text().replace(repr(after), "0.001"), "[", "{}", "[1, 2]"):
        kept.write_text(harm)
        assert epsilon() == after
