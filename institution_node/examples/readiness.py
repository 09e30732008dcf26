"""Whether a node's data can train a model. This is settled before the node connects."""

from pathlib import Path

import numpy as np

from institution_node.examples.labelled import Examples, Label
from institution_node.examples.timeline import Timeline
from presentation.failure import BadInput

_SAMPLE = 100_000


def own_label(timeline: Timeline) -> Label:
    return Label("outcome" if timeline.logs.has_outcomes else "inactivity")


def check_trainable(timeline: Timeline, folder: Path | str) -> None:
    label = own_label(timeline)
    labels = Examples(timeline, label, np.ones(len(timeline.course), bool)).spread(_SAMPLE).labels
    if label.kind == "outcome":
        source, needs = (
            "The outcomes",
            "outcomes of both kinds, for courses whose dates hold their activity",
        )
    else:
        source, needs = f"The inactivity labels ({label})", "a longer export or an outcomes.csv"
    if not len(labels):
        problem = "cover no enrolment on any day"
    elif labels.min() == labels.max():
        problem = f"are all of one class: {'everyone' if labels[0] else 'nobody'} drops out"
    else:
        return
    raise BadInput(
        f"{source} in {folder} {problem}, so there is nothing to learn from. Add {needs}, "
        "or receive the others' model with --score-only."
    )
