"""The `coordinator` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from coordinator.settings import LabelChoice, Settings, Waits
from models.catalogue import SCHEDULES
from presentation import command
from presentation.command import JsonFlag
from presentation.terminal import print_json, say

app = command.new_app("Average the nodes' decision layers through secure aggregation.")


def _option(name: str, metavar: str | None, text: str) -> Any:
    variable = "FLPADPM_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", metavar=metavar, help=text, envvar=variable)


Federation = Annotated[
    Path | None,
    _option("federation", "DIR", "The membership folder. By default, one for this user alone."),
]
State = Annotated[Path | None, _option("state", "DIR", "Where the key and the runs are kept.")]


@app.command()
def run(
    rounds: Annotated[int, _option("rounds", "T", "Rounds of training.")] = Settings.rounds,
    model: Annotated[str, _option("model", "NAME", f"{', '.join(SCHEDULES)}.")] = Settings.model,
    min_nodes: Annotated[
        int, _option("min-nodes", "N", "The fewest nodes with which a round starts.")
    ] = Settings.min_nodes,
    listen: Annotated[str, _option("listen", "HOST:PORT", "Where nodes dial.")] = Settings.listen,
    federation: Federation = None,
    state: State = None,
    new: Annotated[
        bool, _option("new", None, "Repeat a finished plan, or abandon an unfinished run.")
    ] = False,
    local_steps: Annotated[
        int | None, _option("local-steps", "R", "Steps in a round. By default, the model's own.")
    ] = None,
    nodes_per_round: Annotated[
        int | None, _option("nodes-per-round", "C", "Nodes sampled for a round. By default, all.")
    ] = None,
    learning_rate: Annotated[
        float | None, _option("learning-rate", "RATE", "In round 1. By default, the model's own.")
    ] = None,
    label: Annotated[
        LabelChoice, _option("label", None, "auto: outcomes if every node has them.")
    ] = Settings.label,
    horizon: Annotated[
        int, _option("horizon", "DAYS", "Silent days that make an inactivity label.")
    ] = Settings.horizon,
    seed: Annotated[int, _option("seed", "N", "For the first weights.")] = Settings.seed,
    grace: Annotated[
        float, _option("grace", "SECONDS", "For absent members, at the start and at the end.")
    ] = Waits.grace,
    train_deadline: Annotated[
        float, _option("train-deadline", "SECONDS", "For a node to train in a round.")
    ] = Waits.train,
    stage_deadline: Annotated[
        float, _option("stage-deadline", "SECONDS", "For each stage of secure aggregation.")
    ] = Waits.stage,
    wait_limit: Annotated[
        float | None, _option("wait-limit", "SECONDS", "Give up after so long with too few nodes.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Train with the members' nodes, or resume an unfinished run."""
    from coordinator.launch import coordinate

    settings = Settings(
        rounds=rounds,
        model=model,
        local_steps=local_steps,
        nodes_per_round=nodes_per_round,
        learning_rate=learning_rate,
        label=label,
        horizon=horizon,
        seed=seed,
        min_nodes=min_nodes,
        listen=listen,
        federation=federation,
        state=state,
        new=new,
        waits=Waits(grace, train_deadline, stage_deadline, wait_limit),
    )
    result = coordinate(settings)
    if as_json:
        print_json(asdict(result))
        return
    ended = "had already finished" if result.already_finished else "finished"
    say(f"Run {result.run} {ended}: {result.rounds_done} of {result.rounds} rounds.")
    say(f"The final θ_D is in {result.path}")


@app.command()
def init(federation: Federation = None, state: State = None, as_json: JsonFlag = False) -> None:
    """Make the coordinator's key, and leave its certificate in the membership folder."""
    from coordinator.enrolment import initialise

    enrolled = initialise(federation, state)
    if as_json:
        print_json(asdict(enrolled))
        return
    say(f"The coordinator's key is in {enrolled.state}")
    say(f"Its certificate is in {enrolled.federation}")
    say(f"Certificate fingerprint: {enrolled.certificate_fingerprint}")
    say(f"Folder fingerprint, with {enrolled.members} members: {enrolled.folder_fingerprint}")


def main() -> None:
    command.run(app)
