"""Running cells through joblib on one data set, and keeping each as it finishes."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from rich.progress import MofNCompleteColumn, Progress
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from flpadpm.experiments.cell import Cell, Outcome, Settings
from flpadpm.experiments.fitting import run_cell
from flpadpm.experiments.statistics import measures
from institution_node.examples.labelled import Examples, Label
from institution_node.examples.readiness import own_label
from institution_node.examples.timeline import Timeline
from institution_node.logs.tables import Logs
from models.catalogue import WINDOW_DAYS
from presentation.failure import BadInput
from presentation.files import replacing
from presentation.terminal import messages

log = logging.getLogger(__name__)

_ROOT = Path(__file__).parents[2]
_CODE = (
    "flpadpm",
    "flpadpm/baselines",
    "flpadpm/experiments",
    "institution_node/examples",
    "institution_node/training",
    "models",
)


class Laboratory:
    """A cell's file is named by its data, settings and code, so a stale one is never read.

    Attributes:
        seconds: The CPU time of training in each cell that was asked for, kept or new.
        trials: A row for each setting that `tuned` has tried.
    """

    def __init__(self, logs: Logs, folder: Path, min_of_each_class: int) -> None:
        self.timeline, self._folder = Timeline(logs), folder
        self.label = own_label(self.timeline)
        self.seconds: dict[Path, float] = {}
        self.trials: list[dict[str, object]] = []
        everyone = np.ones(len(logs.enrolments), bool)
        self.labels = Examples(self.timeline, self.label, everyone).on_day(WINDOW_DAYS).labels
        if (fewer := min(self.labels.sum(), (1 - self.labels).sum())) < min_of_each_class:
            raise BadInput(
                f"On day {WINDOW_DAYS}, the smaller class ({self.label}, or not) has {fewer:.0f} "
                f"enrolments. This experiment needs {min_of_each_class}. Give a larger data set."
            )
        tables = logs.counts, logs.enrolments, logs.courses, logs.breaks, logs.gaps
        sources = (path for part in _CODE for path in sorted((_ROOT / part).glob("*.py")))
        content = [*(t.write_csv().encode() for t in tables), *map(Path.read_bytes, sources)]
        facts = self.label, logs.first_day, logs.last_day, version("torch"), version("scikit-learn")
        self._data = [*map(str, facts), *(hashlib.sha256(part).hexdigest() for part in content)]

    def run_groups(
        self, stage: str, groups: Mapping[str, Sequence[Cell]]
    ) -> dict[str, list[Outcome]]:
        outcomes = iter(self._run(stage, [cell for cells in groups.values() for cell in cells]))
        return {name: [next(outcomes) for _ in cells] for name, cells in groups.items()}

    def _run(self, stage: str, cells: Sequence[Cell]) -> list[Outcome]:
        paths = [self._path(cell) for cell in cells]
        missing = {path: cell for path, cell in zip(paths, cells, strict=True) if not path.exists()}
        log.info("%s: %d cells, of which %d are left to run.", stage, len(cells), len(missing))
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=messages, disable=not messages.is_terminal) as bar:
            task = bar.add_task(stage, total=len(missing))
            jobs = (delayed(_named)(*pair, self.timeline, self.label) for pair in missing.items())
            finished = Parallel(return_as="generator_unordered", batch_size=1)(jobs)
            for done, (path, outcome) in enumerate(finished, 1):
                with replacing(path) as file:
                    file.write(save({key: np.ascontiguousarray(outcome[key]) for key in outcome}))
                bar.advance(task)
                if bar.disable and done % 10 == 0:
                    log.info("%s: %d of %d are done.", stage, done, len(missing))
        return [self._read(path) for path in paths]

    def tuned(self, grids: Sequence[tuple[Cell, Sequence[Settings]]]) -> list[Cell]:
        """Each cell with those of its settings that give the best AUC on validation learners."""
        tries = [
            replace(cell, settings=settings, split=replace(cell.split, validating=True))
            for cell, grid in grids
            for settings in grid
        ]
        outcomes, best = iter(self._run("Tuning", tries)), []
        for cell, grid in grids:
            areas = [measures(next(outcomes))["AUC"] for _ in grid]
            chosen = grid[int(np.argmax(areas))]
            best.append(replace(cell, settings=chosen))
            self.trials += [
                {
                    "Model": cell.model,
                    "Federated": cell.federated,
                    "Settings": ", ".join(f"{name} {value:g}" for name, value in settings.items()),
                    "Validation AUC": area,
                    "Chosen": settings is chosen,
                }
                for settings, area in zip(grid, areas, strict=True)
            ]
        return best

    def _path(self, cell: Cell) -> Path:
        digest = hashlib.sha256(json.dumps([self._data, asdict(cell)], sort_keys=True).encode())
        return self._folder / f"{digest.hexdigest()[:24]}.safetensors"

    def _read(self, path: Path) -> Outcome:
        try:
            outcome = load_file(path)
        except SafetensorError:
            raise BadInput(f"{path} is damaged. Delete it, and run the command again.") from None
        self.seconds[path] = float(outcome["seconds"][0])
        return outcome


def _named(path: Path, cell: Cell, timeline: Timeline, label: Label) -> tuple[Path, Outcome]:
    return path, run_cell(cell, timeline, label)
