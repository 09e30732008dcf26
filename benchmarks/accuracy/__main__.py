"""Run the cells that are not in the results folder yet, then print the tables and draw the plot."""

import json
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.accuracy.cases import CASES, build_case
from benchmarks.accuracy.cells import run_cell
from institution_node.training.device import prepare_device


def main(
    data: Annotated[Path, typer.Option(help="Holds kddcup2015/daily and oulad.")],
    results: Path = Path("build/accuracy"),
    case: list[str] | None = None,
    family: list[str] | None = None,
    seed: list[int] | None = None,
    validation: Annotated[bool, typer.Option(help="The split to tune on.")] = False,
    plot: Path | None = None,
) -> None:
    prepare_device("cpu")
    results /= "validation" if validation else "test"
    results.mkdir(parents=True, exist_ok=True)
    for number in seed or range(3):
        for name in case or CASES:
            paths = {
                one: results / f"{name} {one} {number}.json"
                for one in family or _families(name, number)
            }
            missing = {one: path for one, path in paths.items() if not path.exists()}
            if missing:
                built = build_case(name, data, number, validation=validation)
            for one, path in missing.items():
                rows = [
                    {"case": name, "seed": number} | row for row in run_cell(built, one, number)
                ]
                path.write_text(json.dumps(rows))
                typer.echo(path.stem, err=True)

    from benchmarks.accuracy.tables import draw, gather, show

    show(gather(results))
    if plot:
        draw(gather(results, seed=0), plot)


def _families(case: str, seed: int) -> list[str]:
    """What runs by default. `--family` and `--seed` ask for any other cell."""
    if case == "oulad-withdrawal":
        return ["flpadpm@3"] if seed == 0 else []
    families = ["flpadpm@3", "flpadpm@1"] if seed == 0 else ["flpadpm@3"]
    # In those two a seed changes nothing of the data that LightGBM learns from.
    if seed == 0 or case not in ("oulad", "oulad-next"):
        families.append("peers")
    if case == "kdd":
        families.append("flpadpm-paper@inf")
    if seed == 0 and case.endswith("small"):
        families += ["flpadpm@0.3", "flpadpm@inf"]
    return families


typer.run(main)
