"""The peer: LightGBM on the raw window, our summaries, the day, the course and its family."""

import lightgbm
import numpy as np
import polars as pl
import torch

from flpadpm.federating import Site
from institution_node.arrays import Floats
from institution_node.examples.labelled import Examples, Label, Sample
from institution_node.examples.timeline import Timeline
from models.summaries import summarise

_MAX_EXAMPLES = 150_000
_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "feature_fraction": 0.4,
    "lambda_l2": 5,
    "max_bin": 63,
    "num_threads": 1,
    "verbose": -1,
}


class Booster:
    """Stops on the site's own held-out learners. `day` trains it on that day alone, None on all."""

    def __init__(self, site: Site, label: Label, day: int | None, seed: int) -> None:
        self._courses = site.timeline.logs.courses
        holdout = site.holdout
        examples = Examples(
            site.timeline, label, holdout.training | holdout.validation | holdout.test
        )
        sample = examples.spread(_MAX_EXAMPLES) if day is None else examples.on_day(day)
        features, held = self._features(site.timeline, sample), holdout.test[sample.enrolments]
        small = examples.learners < 1000
        settings = _SETTINGS | {
            "num_leaves": 7 if small else 15,
            "min_data_in_leaf": 10 if len(features) < 2000 else 40,
            "seed": seed,
        }

        def dataset(rows: np.ndarray) -> lightgbm.Dataset:
            return lightgbm.Dataset(features[rows], sample.labels[rows], categorical_feature=[0, 1])

        stop = lightgbm.early_stopping(30, verbose=False)
        trial = lightgbm.train(settings, dataset(~held), 1000, [dataset(held)], callbacks=[stop])
        # As our final model does, it then learns from every label. So few learners can stop it
        # by chance before it has begun, hence the floor.
        self._model = lightgbm.train(settings, dataset(held | ~held), max(trial.best_iteration, 40))

    def risks(self, timeline: Timeline, sample: Sample) -> Floats:
        if not len(sample.labels):
            return np.empty(0)
        return np.asarray(self._model.predict(self._features(timeline, sample), num_threads=1))

    def _features(self, timeline: Timeline, sample: Sample) -> np.ndarray:
        inputs = timeline.inputs(sample.enrolments, sample.cutoffs, np.zeros_like(sample.cutoffs))
        codes = timeline.logs.courses.select(
            pl.col(name).cast(pl.Enum(self._courses[name].unique().sort())).to_physical()
            for name in ("course", "family")
        )
        course = torch.from_numpy(
            codes.to_numpy().astype(np.float32)[timeline.course[sample.enrolments]]
        )
        return torch.cat(
            [course, inputs.windows.flatten(1), summarise(inputs), inputs.timing], 1
        ).numpy()
