"""A run's θ_D as a safetensors file."""

import json
import math
from pathlib import Path

import numpy as np
import safetensors.numpy

from coordinator.store import StoredRun
from presentation.files import replacing

FORMAT_VERSION = 1


def save_shared(run: StoredRun, shared: bytes, path: Path) -> None:
    ends = np.cumsum([math.prod(shape) for shape in run.shapes.values()])
    parts = np.split(np.frombuffer(shared, "<f4"), ends[:-1])
    tensors = {
        name: part.reshape(shape)
        for (name, shape), part in zip(run.shapes.items(), parts, strict=True)
    }
    metadata = {
        "format_version": str(FORMAT_VERSION),
        "model": run.plan.model,
        "run": run.id,
        "rounds": str(run.rounds_done),
        "order": json.dumps(list(run.shapes)),  # safetensors sorts its tensors
    }
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))
