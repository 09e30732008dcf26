"""The `flpadpm` command."""

import math
from pathlib import Path
from typing import Annotated

import typer

from flpadpm.experiments.effort import PUBLISHED, effort_for
from flpadpm.studies import cli as study
from institution_node.commands.options import Model
from models.catalogue import DEFAULT_MODEL
from presentation import command
from presentation.command import JsonFlag
from presentation.files import TABLE
from presentation.terminal import print_json, print_table, say

app = command.new_app("Try federated dropout prediction on one machine.")
app.add_typer(study.app, name="study")

Institutions = Annotated[
    int | None,
    typer.Option(metavar="N", help="Divide the data set into so many, by course."),
]
Rounds = Annotated[int, typer.Option(metavar="T", min=1, help="Rounds of training.")]


@app.command()
def demo(
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A data set to use in place of synthetic logs."),
    ] = None,
    institutions: Institutions = None,
    rounds: Rounds = 100,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where all is written.")] = Path(
        "flpadpm-demo"
    ),
    as_json: JsonFlag = False,
) -> None:
    """Run a coordinator and several nodes as real processes, with masks and DP on."""
    from flpadpm.demo import run_demo

    results = run_demo(out, data=data, institutions=institutions, rounds=rounds)
    if as_json:
        print_json(results)
        return
    columns = ("institution", "enrolments", "auc", "recency_auc", "epsilon", "page")
    print_table(
        ("Institution", "Enrolments", "Held-out AUC", "Recency rule", "ε", "Risk list"),
        ([result[column] for column in columns] for result in results),
    )
    last = results[-1]
    say(f"\nRisk means {last['predicts']}. Open a list in a browser, or these for course teams:")
    say(f"  {last['paths']}\n  {last['patterns']}\nTo look further into that institution:")
    say(f"  institution_node evaluate --data {last['data']} --state {last['state']}")
    say(f"  institution_node privacy-report --state {last['state']}")


@app.command()
def synthesise(
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.")],
    learners: Annotated[
        int, typer.Option(metavar="N", min=100, max=10**6, help="How many.")
    ] = 2000,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="One for each institution.")] = 0,
) -> None:
    """Write a data folder of synthetic logs for one institution."""
    from flpadpm.folders import write_synthetic

    write_synthetic(out, learners=learners, seed=seed)
    say(f"Wrote synthetic logs of {learners:,} learners to {out}")


@app.command()
def simulate(
    data: Annotated[Path, typer.Option(metavar="DIR", help="A data folder.")],
    institutions: Institutions = None,
    epsilon: Annotated[
        list[float] | None,
        typer.Option(
            metavar="ε", help="Repeat it for several; inf is no DP. By default 1, 3 and inf."
        ),
    ] = None,
    rounds: Rounds = 100,
    model: Model = DEFAULT_MODEL,
    day: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Measure on this day. By default, on all."),
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="For the split, weights and noise.")] = 0,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda or cuda:N.")] = "cpu",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv or .parquet file of every row.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Compare training alone, federating at several ε and pooling, in one process."""
    from institution_node.logs.folder import load_logs
    from institution_node.state.outputs import check_destination
    from presentation.frames import write_rows

    check_destination(out, data, None, *TABLE)
    logs = load_logs(data)
    from flpadpm.simulation import compare

    rows = compare(
        logs,
        institutions=institutions,
        epsilons=[None if one == math.inf else one for one in epsilon or (1, 3, math.inf)],
        rounds=rounds,
        model=model,
        day=day,
        seed=seed,
        device=device,
    )
    if out:
        write_rows(rows, out)
    if as_json:
        print_json(rows)
        return
    columns = ("auc", "auc_low", "auc_high", "rmse", "calibration_error")
    print_table(
        ("Method", "ε", "AUC", "95% from", "to", "RMSE", "Calibration error"),
        (
            (
                row["method"],
                row["epsilon"] and f"{row['epsilon']:g}",
                *(row[key] for key in columns),
            )
            for row in rows
            if row["institution"] == "all"
        ),
    )


@app.command()
def experiment(
    name: Annotated[str, typer.Argument(metavar="NAME", help=", ".join(PUBLISHED))],
    data: Annotated[Path, typer.Option(metavar="DIR", help="A data folder.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, flpadpm-experiments/NAME.")
    ] = None,
    epochs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="By default, the paper's.")
    ] = None,
    trials: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most settings to try for a model.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A small trial run.")] = False,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Cells at once. By default, one a core.")
    ] = None,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's cluster.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Rerun one paper's experiments. Finished cells are kept, so a second call resumes."""
    from institution_node.logs.folder import load_logs

    effort = effort_for(name, quick=quick, epochs=epochs, trials=trials)
    logs = load_logs(data)
    from flpadpm.experiments.running import run_experiment
    from flpadpm.experiments.write_up import as_text

    out = out or Path("flpadpm-experiments", name)
    write_up = run_experiment(name, logs, out, effort, jobs=jobs, dask=dask)
    if as_json:
        print_json(write_up.tables)
    else:
        print_table(*as_text(write_up.tables["results"]))
        say(f"\nEvery table and figure is in {write_up.report}")


def main() -> None:
    command.run(app)
