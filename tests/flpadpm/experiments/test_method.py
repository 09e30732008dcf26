"""What makes the experiments fair: the splits, the tuning, the baselines and the t-test."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from flpadpm.baselines.classical import CLASSICAL
from flpadpm.baselines.networks import NETWORKS
from flpadpm.experiments.cell import Cell, Split
from flpadpm.experiments.federated import GRID
from flpadpm.experiments.fitting import run_cell
from flpadpm.experiments.laboratory import Laboratory
from flpadpm.experiments.statistics import five_by_two, measures
from flpadpm.synthetic import synthetic_logs
from institution_node.examples.labelled import Label
from institution_node.examples.timeline import Timeline
from institution_node.policy import Policy, Refusal
from tests.institution_node.nodes import run_of

LEARNERS = pl.Series([f"u{n // 2}" for n in range(8000)])


@pytest.fixture
def laboratory(logs, tmp_path):
    return Laboratory(logs, tmp_path, 20)


@pytest.fixture(scope="module")
def larger():
    return Timeline(synthetic_logs(2000))


def test_learners_split_60_20_20_and_keep_their_enrolments_together():
    (training, test), (_, validation) = (Split(validating=v).masks(LEARNERS) for v in (False, True))
    assert [m.mean() for m in (training, validation, test)] == pytest.approx(
        [0.6, 0.2, 0.2], abs=0.02
    )
    assert (training * 1 + validation + test == 1).all()
    assert (test[::2] == test[1::2]).all()


@pytest.mark.parametrize(("folds", "repeat"), [(2, 0), (2, 4), (10, 0)])
def test_each_learner_is_tested_once_unless_they_serve_for_validation(folds, repeat):
    validation = Split(validating=True).masks(LEARNERS)[1]
    masks = [Split(folds, fold, repeat).masks(LEARNERS) for fold in range(folds)]
    assert (sum(test for _, test in masks) == ~validation).all()
    assert all((training * 1 + test + validation == 1).all() for training, test in masks)


def test_the_grid_has_every_combination():
    assert len({tuple(settings.values()) for settings in GRID}) == 4 * 3 * 3


def test_tuning_takes_the_best_on_validation_learners(laboratory):
    grid = [{"learning_rate": rate, "batch": 64} for rate in (1e-9, 0.01, 2e-9)]
    (tuned,) = laboratory.tuned([(Cell("DNN", Split(), 2), grid)])
    assert tuned == Cell("DNN", Split(), 2, grid[1])
    validated = run_cell(
        replace(tuned, split=Split(validating=True)), laboratory.timeline, laboratory.label
    )
    assert laboratory.trials[1]["Validation AUC"] == measures(validated)["AUC"]


def test_a_kept_cell_is_not_used_for_other_data(logs, laboratory, tmp_path):
    flipped = replace(logs, enrolments=logs.enrolments.with_columns(~pl.col("dropout")))
    cells = {"one": [Cell("LDA", Split(), 1, {"shrinkage": 0.5})]}
    first, second = (
        one.run_groups("", cells)["one"][0]
        for one in (laboratory, Laboratory(flipped, tmp_path, 20))
    )
    assert (first["labels"] == 1 - second["labels"]).all()


def test_early_prediction_leaves_out_those_not_yet_active(logs, laboratory):
    first_days = logs.counts.group_by("enrolment").agg(pl.min("date"))
    table = logs.enrolments.with_row_index("enrolment")
    tested = table.filter(Split().masks(table["learner"])[1], pl.col("dropout").is_not_null())
    active = tested.join(first_days, on="enrolment").join(logs.courses, on="course")
    active = active.filter(pl.col("date") < pl.col("start") + pl.duration(days=10))
    cell = Cell("LDA", Split(), 1, {"shrinkage": 0.5}, day=10)
    assert len(run_cell(cell, laboratory.timeline, laboratory.label)["labels"]) == len(active)
    assert len(active) < len(tested)


@pytest.mark.parametrize("model", [*NETWORKS, *CLASSICAL, "MFCN-VIB", "DPM-MTS", "FLPADPM"])
def test_every_model_learns(larger, model):
    kind = CLASSICAL.get(model)
    settings = {kind.setting: kind.values[2]} if kind else {"learning_rate": 0.01, "batch": 64}
    outcome = run_cell(Cell(model, Split(), 2, settings), larger, Label("outcome"))
    assert measures(outcome)["AUC"] > 0.7


def test_a_node_refuses_every_baseline():
    for name in NETWORKS:
        for spelling in (name, name.lower()):
            with pytest.raises(Refusal, match="accepts only the models"):
                Policy().check(run_of("one", model=spelling).plan)
            with pytest.raises(ValueError, match="list one or more of"):
                Policy(models=[spelling])


def test_the_t_test_matches_a_case_worked_by_hand():
    # Each repeat's two differences lie 0.01 from their mean, so its variance is 0.0002.
    t, p = five_by_two(np.array([0.85, 0.83] * 5), [0.80] * 10)
    assert (t, p) == pytest.approx((0.05 / 0.0002**0.5, 0.01664), rel=1e-3)
