import json
import re
import threading
from collections import Counter

import numpy as np
import pytest
from safetensors import safe_open

from coordinator.cli import app
from flpadpm_proto.federation_pb2 import LABEL_INACTIVITY, LABEL_OUTCOME
from institution_node.connection import conversation
from institution_node.policy import Refusal
from models.catalogue import PARAMETER_BOUND
from privacy.secagg import Reason, RoundAborted
from tests.commands import invoke, invoke_json
from tests.coordinator.federation import (
    INITIAL,
    PATIENCE,
    START,
    Light,
    Vanished,
    eventually,
    vanish_in,
)

STEPS = {"a": 0.125, "b": -0.25, "c": 0.5, "d": 0.0625, "e": 0.75}


def lights(names):
    return {name: Light(STEPS[name]) for name in names}


def assert_moved_by(shared, sums):
    expected = START + sum(np.mean([STEPS[name] for name in names]) for names in sums)
    np.testing.assert_allclose(shared, expected, atol=1e-4)


def test_each_round_adds_the_unweighted_mean_and_the_result_is_saved(federation):
    nodes = federation.serve(**lights("abcde"))
    result = federation.run(rounds=4)
    federation.await_nodes()

    assert federation.sums() == ["abcde"] * 4
    for node in nodes.values():
        for done, shared in enumerate([*node.shown, node.final]):
            assert_moved_by(shared, ["abcde"] * done)
    with safe_open(result.path, "numpy") as saved:
        assert saved.metadata()["format_version"] == "1"
        order = json.loads(saved.metadata()["order"])
        tensors = [saved.get_tensor(name) for name in order]
    assert order == list(INITIAL)
    assert [tensor.shape for tensor in tensors] == [(2, 3), (2,)]
    assert np.concatenate([tensor.ravel() for tensor in tensors]).tolist() == list(node.final)
    norms = [norm for (norm,) in federation.query("SELECT update_norm FROM attempts")]
    assert norms == pytest.approx([np.mean(list(STEPS.values())) * 8**0.5] * 4, abs=1e-4)
    [(declared,)] = federation.query("SELECT DISTINCT declaration FROM declarations")
    assert json.loads(declared) == {"guarantee": {"epsilon": 3, "delta": 1e-6}}


def test_parameters_stop_at_their_bound(federation, monkeypatch):
    monkeypatch.setitem(INITIAL, "head.bias", np.array([0, PARAMETER_BOUND - 0.5], np.float32))
    nodes = federation.serve(a=Light(0.5), b=Light(0.5), c=Light(0.5))
    federation.run(rounds=3)
    federation.await_nodes()
    assert nodes["a"].final[-2:] == pytest.approx([1.5, PARAMETER_BOUND], abs=1e-4)


def test_a_sample_of_the_nodes_trains_in_each_round(federation):
    nodes = federation.serve(**lights("abcde"))
    federation.run(rounds=24, nodes_per_round=3)
    federation.await_nodes()

    sums = federation.sums()
    assert {len(names) for names in sums} == {3}
    assert Counter("".join(sums)) == {name: len(node.rounds) for name, node in nodes.items()}
    assert all(len(node.rounds) >= 2 for node in nodes.values())  # 14 are expected
    assert_moved_by(nodes["a"].final, sums)


@pytest.mark.parametrize(
    ("label", "last_has", "expected"),
    [
        ("auto", True, LABEL_OUTCOME),
        ("auto", False, LABEL_INACTIVITY),
        ("inactivity", True, LABEL_INACTIVITY),
    ],
)
def test_trainers_alone_settle_the_label_and_a_scorer_gets_the_result(
    federation, label, last_has, expected
):
    nodes = federation.serve(
        a=Light(STEPS["a"], has_outcomes=True),
        b=Light(STEPS["b"], has_outcomes=True),
        c=Light(STEPS["c"], has_outcomes=last_has),
        d=Light(score_only=True),
    )
    federation.run(rounds=2, label=label)
    federation.await_nodes()
    assert nodes["d"].run.plan.label == expected
    assert nodes["d"].rounds == []
    assert_moved_by(nodes["d"].final, ["abc"] * 2)


def test_too_few_trainers_are_named_and_nothing_is_spent(federation, caplog):
    federation.enrol("d")
    nodes = federation.serve(**lights("ab"), c=Light(score_only=True))
    message = r"2 of the 3 needed are ready \(a, b\).*c \(scores only\), d \(not connected\)"
    coordinator = federation.start(rounds=1)
    eventually(lambda: re.search(message, caplog.text))
    assert nodes["a"].run is None
    federation.serve(**lights("d"))
    assert coordinator.result(PATIENCE).rounds_done == 1


def test_a_member_enrolled_late_is_in_the_next_round(federation):
    def bring_in_d(number):
        if number == 2:
            federation.serve(**lights("d"))
            eventually(lambda: len(federation.query("SELECT * FROM members")) == 4)

    nodes = federation.serve(a=Light(STEPS["a"], on_train=bring_in_d), **lights("bc"))
    federation.run(rounds=4)
    federation.await_nodes()
    assert federation.sums() == ["abc", "abc", "abcd", "abcd"]
    assert_moved_by(nodes["a"].final, federation.sums())


def test_a_slow_node_is_left_out_and_returns(federation):
    go_on = threading.Event()

    def release_d(number):
        if number == 3:
            go_on.set()
            eventually(lambda: nodes["d"].rounds)

    nodes = federation.serve(
        a=Light(STEPS["a"], on_train=release_d),
        **lights("bc"),
        d=Light(STEPS["d"], on_train=lambda _: go_on.wait(PATIENCE)),
    )
    federation.run(rounds=20, train=0.5)
    federation.await_nodes()
    sums = federation.sums()
    assert (sums[:3], sums[-1]) == (["abc"] * 3, "abcd")
    assert_moved_by(nodes["d"].final, sums)


def test_a_node_is_not_asked_to_train_for_a_round_below_its_threshold(federation):
    nodes = federation.serve(**lights("abc"), d=Light(min_threshold=5))
    federation.run(rounds=2)
    federation.await_nodes()
    assert nodes["d"].rounds == []
    assert_moved_by(nodes["d"].final, ["abc"] * 2)


def test_a_slow_node_is_awaited_when_the_round_needs_it(federation):
    slow = Light(STEPS["c"], on_train=lambda _: threading.Event().wait(0.5))
    nodes = federation.serve(**lights("ab"), c=slow)
    federation.run(rounds=1, train=0.1)
    assert [node.rounds for node in nodes.values()] == [[1]] * 3


@pytest.mark.parametrize(("stage", "second_sum"), list(enumerate(["abcd"] * 2 + ["abcde"] * 2)))
def test_a_round_survives_a_node_that_vanishes_at_any_stage(
    federation, monkeypatch, stage, second_sum
):
    class Mortal(conversation.Contributor):
        def __init__(self, context, update, identity, *args, **kwargs):
            super().__init__(context, update, identity, *args, **kwargs)
            doomed = identity.certificate.name == "e" and len(nodes["e"].rounds) == 2
            self.replies_left = stage if doomed else 99

        def respond(self, instruction):
            self.replies_left -= 1
            if self.replies_left < 0:
                raise Vanished
            return super().respond(instruction)

    monkeypatch.setattr(conversation, "Contributor", Mortal)
    nodes = federation.serve(**lights("abcde"))
    coordinator = federation.start(rounds=3)
    federation.await_nodes(*"abcd")
    (federation.folder / "member-e.pem").unlink()
    coordinator.result(PATIENCE)

    assert federation.sums() == ["abcde", second_sum, "abcd"]
    assert_moved_by(nodes["a"].final, federation.sums())
    assert federation.query("SELECT round FROM participation WHERE dropout NOT NULL") == [(2,)]


def test_a_failed_attempt_is_made_again_with_fresh_updates(federation, monkeypatch, caplog):
    aborts = [RoundAborted(Reason.BAD_KEY)]

    class Wary(conversation.Contributor):
        def respond(self, instruction):
            with lock:
                if aborts:
                    raise aborts.pop()
            return super().respond(instruction)

    lock = threading.Lock()
    monkeypatch.setattr(conversation, "Contributor", Wary)
    nodes = federation.serve(**lights("abc"))
    federation.run(rounds=2)
    federation.await_nodes()

    attempts = federation.query("SELECT round, attempt, failure IS NULL FROM attempts")
    assert attempts == [(1, 1, False), (1, 2, True), (2, 1, True)]
    assert [node.rounds for node in nodes.values()] == [[1, 1, 2]] * 3
    assert_moved_by(nodes["a"].final, ["abc"] * 2)
    assert f"Left round 1: {Reason.BAD_KEY.value}" in caplog.text


def test_no_attempt_starts_below_the_minimum(federation, caplog):
    nodes = federation.serve(**lights("ab"), c=Light(on_train=vanish_in(2)))
    coordinator = federation.start(rounds=3)
    eventually(lambda: "(a, b). Not ready: c (not connected)" in caplog.text)
    federation.serve(**lights("c"))
    coordinator.result(PATIENCE)
    assert nodes["a"].rounds == [1, 2, 2, 3]


def test_a_refusal_reaches_both_sides_and_the_run_goes_on(federation, caplog):
    class Strict(Light):
        def join(self, run):
            raise Refusal("it accepts only\nflpadpm-paper")

    federation.serve(**lights("abc"), d=Strict())
    result = federation.run(rounds=2)
    with pytest.raises(Refusal):
        federation.await_nodes("d")
    assert federation.sums() == ["abc"] * 2
    assert federation.query("SELECT reason FROM refusals") == [("it accepts only flpadpm-paper",)]
    assert f"d refuses run {result.run}: it accepts only flpadpm-paper" in caplog.text


def test_the_run_ends_early_when_allowances_run_out(federation, caplog):
    nodes = federation.serve(
        **lights("ab"), c=Light(STEPS["c"], allowance=3), d=Light(STEPS["d"], allowance=1)
    )
    result = federation.run(rounds=10)
    federation.await_nodes()

    assert (result.rounds_done, federation.sums()) == (3, ["abcd", "abc", "abc"])
    for node in nodes.values():
        assert_moved_by(node.final, federation.sums())
    assert "ends after 3 of 10 rounds" in caplog.text


def test_a_node_that_requires_dp_of_its_peers_sends_no_update_beside_one_without(federation):
    nodes = lights("abcde")
    nodes["a"].declaration.ClearField("guarantee")
    nodes["e"].requires_dp = True
    federation.serve(**nodes)
    federation.run(rounds=2)
    with pytest.raises(Refusal, match=r"requires DP of its peers.*\(a\)"):
        federation.await_nodes("e")
    assert federation.sums() == ["abcd"] * 2
    assert [event for event, _ in nodes["e"].notes] == ["refused a run"]
    assert [(facts["round"], facts["to"]) for _, facts in nodes["b"].notes] == [
        (1, "coordinator"),
        (2, "coordinator"),
    ]

    report = invoke_json(app, "privacy-report", "--state", federation.state)
    assert report["weakest"] == {"name": "a", "epsilon": None, "delta": None}
    members = {member["name"]: member for member in report["runs"][0]["members"]}
    assert [members["b"][key] for key in ("epsilon", "asked", "in_sums")] == [3, 2, 2]
    assert [members["e"][key] for key in ("standing", "asked", "in_sums")] == ["refused", 1, 0]
    assert "e refused: This node's policy" in invoke(
        app, "privacy-report", "--state", federation.state
    )
