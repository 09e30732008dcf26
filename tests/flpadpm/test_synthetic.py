import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from flpadpm.folders import write_folder
from flpadpm.institutions import split
from flpadpm.synthetic import synthetic_logs
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from institution_node.logs.folder import load_logs
from institution_node.scoring.evaluation import score
from presentation.failure import BadInput


@pytest.fixture(scope="module")
def logs():
    return synthetic_logs(6000)


def test_synthetic_learners_are_mostly_absent_fade_and_are_as_hard_to_predict_as_real_ones(logs):
    timeline = Timeline(logs)
    sample = Examples(timeline, Label("outcome"), np.ones(len(timeline.course), bool)).on_day(30)
    windows = timeline.inputs(sample.enrolments, sample.cutoffs, sample.cutoffs * 0).windows
    attendance = windows.sum(2).sign().mean(0)
    assert attendance.mean() < 0.15
    assert attendance[-7:].mean() < 0.6 * attendance[:7].mean()
    assert 0.75 < score({}, timeline, sample).measures()["recency"]["auc"] < 0.86
    rates = logs.enrolments.group_by("course").agg(pl.col("dropout").mean())["dropout"]
    assert rates.max() - rates.min() > 0.04


@pytest.mark.parametrize("institutions", [None, 4])
def test_institutions_share_out_every_event_and_survive_being_written(logs, institutions, tmp_path):
    parts = split(logs, institutions, seed=1)
    assert len(parts) == (institutions or 3)
    together = pl.concat(part.daily_counts() for part in parts)
    assert_frame_equal(together, logs.daily_counts(), check_row_order=False)
    write_folder(parts[0], tmp_path / "one")
    read = load_logs(tmp_path / "one")
    assert_frame_equal(read.counts, parts[0].counts)
    assert_frame_equal(read.enrolments, parts[0].enrolments, check_column_order=False)


@pytest.mark.parametrize("institutions", [2, 10])
def test_an_impossible_number_of_institutions_is_refused(logs, institutions):
    with pytest.raises(BadInput, match="9 courses cannot be divided"):
        split(logs, institutions)
