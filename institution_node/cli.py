"""The `institution_node` command."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from presentation import command
from presentation.command import JsonFlag, option
from presentation.files import replacing
from presentation.terminal import print_json, say

if TYPE_CHECKING:
    from institution_node.scoring.trained_node import TrainedNode

app = command.new_app("Train and score beside an institution's logs, which never leave it.")

_DATA = option("data", "DIR", "The folder of LMS exports.")
Data = Annotated[Path, _DATA]
State = Annotated[Path | None, option("state", "DIR", "Where the key, ledger and model are kept.")]
Name = Annotated[str | None, option("name", "NAME", "The name that the other members see.")]
Federation = Annotated[
    Path | None,
    option("federation", "DIR", "The membership folder. By default, one for this user alone."),
]


@app.command()
def serve(
    context: typer.Context,
    data: Data,
    name: Name = None,
    coordinator: Annotated[
        str, option("coordinator", "HOST:PORT", "Where to dial.")
    ] = "127.0.0.1:50051",
    federation: Federation = None,
    state: State = None,
    epsilon: Annotated[
        float | None, option("epsilon", "ε", "The privacy budget of one run. By default, 3.")
    ] = None,
    no_dp: Annotated[bool, option("no-dp", None, "Train without differential privacy.")] = False,
    score_only: Annotated[
        bool, option("score-only", None, "Receive the model, and send nothing.")
    ] = False,
    once: Annotated[bool, option("once", None, "Exit after one run.")] = False,
    device: Annotated[str, option("device", "NAME", "cpu, cuda or cuda:N.")] = "cpu",
) -> None:
    """Take part in the coordinator's runs, and build a local model after each."""
    from institution_node import serving

    if no_dp and epsilon is not None:
        no_dp = command.prevailing(context, "epsilon", "no_dp") == "no_dp"
    options = serving.Options(
        data=data,
        name=name,
        coordinator=coordinator,
        federation=federation,
        state=state,
        epsilon=epsilon,
        no_dp=no_dp,
        score_only=score_only,
        once=once,
        device=device,
    )
    serving.serve(options)


@app.command()
def check(
    data: Data,
    counts: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the daily counts there.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what was read from the data folder, what was left out, and why."""
    from institution_node import check as checking
    from institution_node.logs.folder import load_logs
    from presentation.frames import write_frame

    logs = load_logs(data)
    if counts:
        write_frame(checking.daily_counts(logs), counts)
    (print_json if as_json else checking.show)(checking.summarise(logs))


@app.command()
def predict(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file to write.")],
    state: State = None,
    as_of: Annotated[
        str | None,
        typer.Option(
            metavar="DATE", help="Score the courses running then. By default, the last day."
        ),
    ] = None,
    day: Annotated[
        int | None, typer.Option(metavar="N", help="Score everyone on their course's first N days.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write each enrolment's risk of dropout."""
    from presentation.frames import check_frame_name, write_frame

    check_frame_name(out)
    node = _trained_node(data, state)
    risks = node.predict(as_of=as_of, day=day)
    write_frame(risks, out)
    if as_json:
        print_json({"out": out, "enrolments": len(risks), "predicts": str(node.model.label)})
    else:
        say(f"Wrote {len(risks):,} enrolments to {out}. Risk means {node.model.label}.")


@app.command()
def evaluate(
    data: Data,
    state: State = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .json, .csv or .parquet file to write.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Measure the model on held-out learners, and say whether joining helped."""
    import polars as pl

    from institution_node.scoring import verdict
    from presentation.frames import write_frame

    evaluation = _trained_node(data, state).evaluate()
    if out and out.suffix.lower() == ".json":
        with replacing(out) as file:
            file.write(json.dumps(evaluation, indent=2).encode())
    elif out:
        write_frame(pl.from_dicts(verdict.flat_rows(evaluation), infer_schema_length=None), out)
    (print_json if as_json else verdict.show)(evaluation)


@app.command("privacy-report")
def privacy_report(
    data: Annotated[Path | None, _DATA] = None, state: State = None, as_json: JsonFlag = False
) -> None:
    """Show the privacy budget that this node's learners have spent."""
    from institution_node import privacy_report as reporting
    from institution_node.state import existing_state

    report = reporting.privacy_report(existing_state(state, data), data)
    (print_json if as_json else reporting.show)(report)


@app.command()
def init(
    name: Name = None, federation: Federation = None, state: State = None, as_json: JsonFlag = False
) -> None:
    """Make this node's key and ledger, and leave its certificate in the membership folder."""
    from institution_node.state import initialise

    made = initialise(name, federation, state)
    if as_json:
        print_json(made)
        return
    say(f'The key and ledger of "{made["name"]}" are in {made["state"]}')
    say(f"Its certificate is in {made['federation']}")
    say(f"Certificate fingerprint: {made['certificate_fingerprint']}")
    say(f"Folder fingerprint: {made['folder_fingerprint']}")


def _trained_node(data: Path, state: Path | None) -> "TrainedNode":
    from institution_node.logs.folder import load_logs
    from institution_node.state import existing_state

    state, logs = existing_state(state, data), load_logs(data)
    from institution_node.scoring.trained_node import TrainedNode

    return TrainedNode.open(logs, state)


def main() -> None:
    command.run(app)
