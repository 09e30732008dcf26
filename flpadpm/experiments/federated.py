"""The FLPADPM paper's experiments: sections 4.3 to 4.5."""

from collections.abc import Sequence
from dataclasses import replace

from flpadpm.experiments import figures
from flpadpm.experiments.cell import Cell, Outcome, Split
from flpadpm.experiments.effort import Effort
from flpadpm.experiments.laboratory import Laboratory
from flpadpm.experiments.statistics import summary
from flpadpm.experiments.write_up import WriteUp

BASELINES = ("CAL", "CLSA", "LSTM", "CLMS", "1D-CNN", "CNN", "DNN", "CRM", "CNNLS", "CSEG", "EDLN")

_RATES, _DECAYS, _BATCHES = (0.01, 0.003, 0.001, 0.0001), (1e-5, 1e-3, 1e-1), (64, 32, 16)
# Every combination, in an order in which the first few already vary both the rate and the decay.
GRID = [
    {"learning_rate": _RATES[n % 4], "weight_decay": _DECAYS[n % 3], "batch": _BATCHES[n // 12]}
    for n in range(36)
]


def flpadpm(laboratory: Laboratory, effort: Effort, write_up: WriteUp) -> None:
    central = Cell("FLPADPM", Split(), effort.epochs)
    untuned = {f"{model} + FedAvg": replace(central, model=model) for model in BASELINES}
    untuned = {name: replace(cell, federated=True) for name, cell in untuned.items()}
    untuned |= {"FLPADPM": replace(central, federated=True), "FLPADPM, central": central}
    tuned = laboratory.tuned([(cell, GRID[: effort.trials]) for cell in untuned.values()])

    def with_seed(cell: Cell, seed: int) -> Cell:
        mapped = cell.federated and not seed
        return replace(cell, seed=seed, map_iterations=effort.map_iterations * mapped)

    groups = {
        name: [with_seed(cell, seed) for seed in range(effort.repeats)]
        for name, cell in zip(untuned, tuned, strict=True)
    }
    outcomes = laboratory.run_groups("Testing", groups)
    rows = [{"Model": name} | summary(outcomes[name], ("AUC", "RMSE", "MAE")) for name in groups]
    write_up.table("results", f"Test learners, over {effort.repeats} seeds", rows)
    firsts = {
        cells[0].model: outcomes[name][0] for name, cells in groups.items() if cells[0].federated
    }
    _draw_maps(firsts, laboratory.timeline.logs.courses["course"].to_list(), write_up)


def _draw_maps(outcomes: dict[str, Outcome], courses: Sequence[str], write_up: WriteUp) -> None:
    found = [
        (model, key.removeprefix("map "), outcome)
        for model, outcome in outcomes.items()
        for key in sorted(outcome)
        if key.startswith("map ")
    ]
    rows = [
        {
            "Model": model,
            "Representation": part,
            "Neighbours of the same course": float(outcome[f"alike {part}"][0]),
        }
        for model, part, outcome in found
    ]
    write_up.table("representations", "How far the representations tell courses apart", rows)
    baselines = {
        model: outcome[f"map {part}"] for model, part, outcome in found if model in BASELINES
    }
    ours = {
        f"FLPADPM, {part}": outcome[f"map {part}"]
        for model, part, outcome in found
        if model not in BASELINES
    }
    for name, points in (("baselines", baselines), ("flpadpm", ours)):
        figure = figures.maps(points, outcomes["FLPADPM"]["courses"], courses)
        write_up.figure(f"tsne-{name}", "t-SNE by course", figure)
