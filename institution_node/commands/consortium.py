"""The node's commands that concern the other parties."""

from dataclasses import asdict
from typing import Annotated

import typer

from institution_node.commands.options import (
    DEFAULT_COORDINATOR,
    Coordinator,
    Data,
    Epsilon,
    Name,
    OptionalData,
    ScoreOnly,
    State,
)
from presentation import command, logs
from presentation.command import Federation, HealthFlag, JsonFlag, LogFormat, NewKeyFlag, option
from presentation.terminal import print_json, say

app = typer.Typer()


@app.command()
def serve(
    context: typer.Context,
    data: Data,
    name: Name = None,
    coordinator: Coordinator = DEFAULT_COORDINATOR,
    federation: Federation = None,
    state: State = None,
    epsilon: Epsilon = None,
    no_dp: Annotated[bool, option("no-dp", None, "Train without differential privacy.")] = False,
    score_only: ScoreOnly = False,
    once: Annotated[bool, option("once", None, "Exit after one run.")] = False,
    device: Annotated[str, option("device", "NAME", "cpu, cuda or cuda:N.")] = "cpu",
    log_format: LogFormat = "text",
) -> None:
    """Take part in the coordinator's runs, and build a local model after each."""
    logs.choose(log_format)
    from institution_node.serving import start

    if no_dp and epsilon is not None:
        no_dp = command.prevailing(context, "epsilon", "no_dp") == "no_dp"
    options = start.Options(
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
    start.serve(options)


@app.command()
def init(
    name: Name = None,
    federation: Federation = None,
    state: State = None,
    new_key: NewKeyFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Make this node's key and ledger, and leave its certificate in the membership folder."""
    from institution_node.state.enrolment import initialise

    enrolled = initialise(name, federation, state, new_key=new_key)
    if as_json:
        print_json(asdict(enrolled))
        return
    flags = "--data DIR --coordinator HOST:PORT {where}"
    enrolled.show(
        "institution_node",
        f"Check the set-up:\n   institution_node doctor {flags}",
        f"Take part:\n   institution_node serve {flags}",
        new_key=new_key,
    )


@app.command()
def members(federation: Federation = None, as_json: JsonFlag = False) -> None:
    """List the membership folder's certificates, and print its fingerprint."""
    from privacy.trust import listing

    (print_json if as_json else listing.show)(listing.listing(federation))


@app.command()
def doctor(
    data: OptionalData = None,
    coordinator: Coordinator = DEFAULT_COORDINATOR,
    federation: Federation = None,
    state: State = None,
    score_only: ScoreOnly = False,
    health: HealthFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Say which of data, identity, reachability, trust or version is wrong. It spends nothing."""
    from institution_node.state.location import check_serving, state_for

    state = state_for(state, data, federation)
    if health:
        check_serving(state)
        print_json({"serving": True}) if as_json else say(f"Serving from {state}")
        return
    from institution_node.serving import doctor as diagnosis

    found = diagnosis.diagnose(
        diagnosis.Options(
            data=data,
            coordinator=coordinator,
            federation=federation,
            state=state,
            score_only=score_only,
        )
    )
    (print_json if as_json else diagnosis.show)(found)
    diagnosis.check_sound(found)
