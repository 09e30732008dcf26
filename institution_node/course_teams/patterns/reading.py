"""What a model's pattern attention makes of each enrolment."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from institution_node.arrays import Ints
from institution_node.examples.labelled import Sample
from institution_node.examples.timeline import Timeline
from institution_node.scoring.local_model import LocalModel
from models.flpadpm import Flpadpm
from presentation.failure import BadInput

Values = NDArray[np.float32]


@dataclass(frozen=True)
class Reading:
    """Arrays with a row for each of N enrolments."""

    windows: Values  # (N, days, actions): log(1 + count)
    attention: Values  # (3) W: (N, patterns)
    pattern: Values  # (4) P: (N, width)


class Reader:
    def __init__(self, model: LocalModel, timeline: Timeline) -> None:
        if not isinstance(model.network, Flpadpm):
            raise BadInput(
                f"This node's model, {model.name}, has no learning patterns (K and V) to show. "
                "They come from a run of flpadpm or flpadpm-paper. "
                "institution_node paths needs no model."
            )
        self._model, self._network, self._timeline = model, model.network, timeline
        self.slots: Ints = model.slots.table(timeline.logs.courses)[:, 0]

    @torch.no_grad()
    def read(self, sample: Sample) -> Reading:
        network, parts = self._network, []
        for _, inputs in self._model.batches(self._timeline, sample.enrolments, sample.cutoffs):
            activity = network.encoder(inputs.windows)
            attention = network.patterns.attention(activity, inputs.slots)
            parts.append((inputs.windows, attention, network.patterns(activity, inputs.slots)))
        return Reading(*(torch.cat(column).numpy() for column in zip(*parts, strict=True)))
