"""A run's θ_D as a safetensors file."""

import json
import math
from pathlib import Path

import numpy as np
import safetensors.numpy

from coordinator.reports.history import open_history
from coordinator.store import StoredRun
from presentation.files import check_output, replacing

FORMAT_VERSION = 1


def export(state: Path, run_id: str | None, out: Path) -> StoredRun:
    """Save θ_D as it is after the last complete round of a run, by default the latest."""
    check_output(out, ".safetensors")
    with open_history(state) as history:
        run = history.run(run_id)
        shared = history.shared(run.id)
    save_shared(run, shared, out)
    return run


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
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(safetensors.numpy.save(tensors, metadata))
