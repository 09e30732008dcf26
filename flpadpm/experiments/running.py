"""Running a named experiment from start to finish, on local cores or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
from joblib import parallel_config

from flpadpm.experiments import central, federated
from flpadpm.experiments.effort import Effort
from flpadpm.experiments.laboratory import Laboratory
from flpadpm.experiments.write_up import WriteUp
from flpadpm.institutions import with_enrolments
from institution_node.logs.tables import Logs
from presentation.failure import BadInput, Failure

_EXPERIMENTS = {
    "flpadpm": federated.flpadpm,
    "mfcn-vib": central.mfcn_vib,
    "dpm-mts": central.dpm_mts,
}
_CONNECT_SECONDS = 10


def run_experiment(
    name: str, logs: Logs, out: Path, effort: Effort, *, jobs: int | None, dask: str | None
) -> WriteUp:
    if effort.enrolments:
        draw = np.random.default_rng(0).permutation(len(logs.enrolments))
        logs = with_enrolments(logs, pl.Series(draw < effort.enrolments))
    laboratory, write_up = Laboratory(logs, out / "cells", 10 * effort.repeats), WriteUp(out)
    with _workers(jobs, dask):
        _EXPERIMENTS[name](laboratory, effort, write_up)
    write_up.table("tuning", "The settings that were tried", laboratory.trials)
    write_up.finish(
        f"# The experiments of {name.upper()}\n\n"
        f"On day 30, {len(laboratory.labels):,} enrolments have a label, and for "
        f"{laboratory.labels.mean():.1%} it is {laboratory.label}. Epochs: {effort.epochs}. "
        f"Settings tried for each model: at most {effort.trials}. Training in the "
        f"{len(laboratory.seconds):,} cells took {sum(laboratory.seconds.values()) / 60:.1f} CPU "
        "minutes. The baselines are reconstructions. ± is a standard deviation."
    )
    return write_up


@contextmanager
def _workers(jobs: int | None, dask: str | None) -> Iterator[None]:
    if dask is None:
        with parallel_config("loky", n_jobs=jobs or -1, inner_max_num_threads=1):
            yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise BadInput(
            "--dask needs the extra flpadpm[dask]. In flpadpm's source folder, run: "
            "pip install '.[dask]' --constraint constraints.txt"
        ) from None
    try:
        client = Client(dask, timeout=_CONNECT_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise Failure(
            f"No Dask scheduler answers at {dask} ({error}). Check the address, or drop --dask."
        ) from None
    with client, parallel_config("dask", n_jobs=jobs or -1):
        yield
