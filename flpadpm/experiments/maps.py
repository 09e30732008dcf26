"""t-SNE maps of what trained networks make of the learners of the largest courses."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.neighbors import NearestNeighbors

from flpadpm.baselines.networks import Baseline
from flpadpm.experiments.cell import Outcome
from institution_node.course_teams.patterns.tsne import embed
from institution_node.examples.labelled import Examples
from institution_node.scoring.local_model import LocalModel
from models.dropout_model import DropoutModel, Inputs
from models.flpadpm import Flpadpm

_COURSES, _LEARNERS_EACH, _NEIGHBOURS = 6, 80, 10


def representation_maps(
    models: Sequence[LocalModel], examples: Sequence[Examples], iterations: int
) -> Outcome:
    """Each map, with the share of a learner's nearest neighbours who are of the same course."""
    timeline = examples[0].timeline
    samples = [part.at(np.arange(len(part))) for part in examples]
    sizes = np.bincount(timeline.course[np.concatenate([one.enrolments for one in samples])])
    vectors, courses = defaultdict(list), []
    for course in np.argsort(-sizes, kind="stable")[:_COURSES]:
        for model, sample in zip(models, samples, strict=True):
            rows = np.flatnonzero(timeline.course[sample.enrolments] == course)
            chosen = sample.take(np.random.default_rng(0).permutation(rows)[:_LEARNERS_EACH])
            courses += [course] * len(chosen.labels)
            for _, inputs in model.batches(timeline, chosen.enrolments, chosen.cutoffs):
                for name, part in _representations(model.network, inputs).items():
                    vectors[name].append(part)

    # In the order of the courses, a tie among equal vectors would go to a learner's own course.
    order = np.random.default_rng(0).permutation(len(courses))
    course_of = np.array(courses, np.float64)[order]
    outcome = {"courses": course_of}
    for name, parts in vectors.items():
        points = torch.cat(parts).numpy()[order]
        search = NearestNeighbors(n_neighbors=min(_NEIGHBOURS, len(points) - 1)).fit(points)
        alike = course_of[search.kneighbors(return_distance=False)] == course_of[:, None]
        outcome[f"alike {name}"] = np.array([alike.mean()])
        outcome[f"map {name}"] = embed(points, seed=42, iterations=iterations, perplexity=60)
    return outcome


@torch.no_grad()
def _representations(network: DropoutModel, inputs: Inputs) -> dict[str, torch.Tensor]:
    if isinstance(network, Baseline):
        return {"classifier's input": network.representation(inputs)}
    assert isinstance(network, Flpadpm)
    activity = network.encoder(inputs.windows)
    return {"activity O": activity, "pattern P": network.patterns(activity, inputs.slots)}
