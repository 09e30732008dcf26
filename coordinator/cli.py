"""The `coordinator` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from coordinator import plan_options
from coordinator.settings import LabelChoice, Settings, Waits
from presentation import command, logs
from presentation.command import Federation, HealthFlag, JsonFlag, LogFormat, NewKeyFlag, option
from presentation.terminal import messages, print_json, say

app = command.new_app("Average the nodes' decision layers through secure aggregation.")

State = Annotated[Path | None, option("state", "DIR", "Where the key and the runs are kept.")]
RunId = Annotated[str | None, typer.Option("--run", metavar="ID", help="By default, the latest.")]


@app.command()
def run(
    rounds: plan_options.Rounds = Settings.rounds,
    model: plan_options.Model = Settings.model,
    min_nodes: Annotated[
        int, option("min-nodes", "N", "The fewest nodes in a round, and so in a sum.")
    ] = Settings.min_nodes,
    listen: Annotated[str, option("listen", "HOST:PORT", "Where nodes dial.")] = Settings.listen,
    federation: Federation = None,
    state: State = None,
    new: Annotated[
        # It has no variable, which could linger in a service's environment and spend budget.
        bool, typer.Option("--new", help="Repeat a finished plan, or abandon an unfinished run.")
    ] = False,
    local_steps: plan_options.LocalSteps = None,
    nodes_per_round: plan_options.NodesPerRound = None,
    learning_rate: plan_options.LearningRate = None,
    label: Annotated[
        LabelChoice, option("label", None, "auto: outcomes if every node has them.")
    ] = Settings.label,
    horizon: plan_options.Horizon = Settings.horizon,
    seed: plan_options.Seed = Settings.seed,
    grace: Annotated[
        float, option("grace", "SECONDS", "For absent members, at the start and at the end.")
    ] = Waits.grace,
    train_deadline: Annotated[
        float, option("train-deadline", "SECONDS", "For a node to train in a round.")
    ] = Waits.train,
    stage_deadline: Annotated[
        float, option("stage-deadline", "SECONDS", "For each stage of secure aggregation.")
    ] = Waits.stage,
    wait_limit: Annotated[
        float | None, option("wait-limit", "SECONDS", "Give up after so long with too few nodes.")
    ] = None,
    log_format: LogFormat = "text",
    as_json: JsonFlag = False,
) -> None:
    """Train with the members' nodes, or resume an unfinished run."""
    logs.choose(log_format)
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
def init(
    federation: Federation = None,
    state: State = None,
    new_key: NewKeyFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make the coordinator's key, and leave its certificate in the membership folder."""
    from coordinator.enrolment import initialise

    enrolled = initialise(federation, state, new_key=new_key)
    if as_json:
        print_json(asdict(enrolled))
        return
    start = "Start, where the nodes can dial:\n   coordinator run {where} --listen 0.0.0.0:50051"
    enrolled.show("coordinator", start, new_key=new_key)


@app.command()
def members(federation: Federation = None, as_json: JsonFlag = False) -> None:
    """List the membership folder's certificates, and print its fingerprint."""
    from privacy.trust import listing

    (print_json if as_json else listing.show)(listing.listing(federation))


@app.command()
def status(
    state: State = None,
    federation: Federation = None,
    run_id: RunId = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a report of the run there.")
    ] = None,
    health: HealthFlag = False,
    listen: Annotated[str, option("listen", "HOST:PORT", "For --health.")] = Settings.listen,
    as_json: JsonFlag = False,
) -> None:
    """Say whether a coordinator is running, and show its runs and members."""
    from coordinator.enrolment import state_folder
    from coordinator.reports import status as reporting

    state = state_folder(state)
    if health:
        from coordinator.reports.health import check_health

        address = check_health(state, federation, listen)
        print_json({"serving": True}) if as_json else say(f"Serving at {address}.")
        return
    if out:
        from coordinator.reports.run_report import write_report

        write_report(state, run_id, out)
        messages.print(f"Wrote {out}")
    (print_json if as_json else reporting.show)(reporting.status(state, federation, run_id))


@app.command()
def export(
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .safetensors file to write.")],
    state: State = None,
    run_id: RunId = None,
    as_json: JsonFlag = False,
) -> None:
    """Write a run's θ_D, as it is after its last complete round."""
    from coordinator.enrolment import state_folder
    from coordinator.reports import export as exporting

    run = exporting.export(state_folder(state), run_id, out)
    if as_json:
        print_json(
            {"out": out, "run": run.id, "status": run.status, "rounds_done": run.rounds_done}
        )
    else:
        say(f"Wrote θ_D of run {run.id} ({run.status}, {run.rounds_done} rounds) to {out}")


@app.command("privacy-report")
def privacy_report(state: State = None, as_json: JsonFlag = False) -> None:
    """Show each member's declared guarantee and participation, and the weakest of them."""
    from coordinator.enrolment import state_folder
    from coordinator.reports import privacy_report as reporting

    (print_json if as_json else reporting.show)(reporting.privacy_report(state_folder(state)))


def main() -> None:
    command.run(app)
