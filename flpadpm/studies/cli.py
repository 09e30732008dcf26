"""The `flpadpm study` commands."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from coordinator import plan_options
from coordinator.settings import Settings
from flpadpm.studies import wording
from institution_node.commands.options import Data, Epsilon, State
from presentation import command
from presentation.command import JsonFlag, option
from presentation.failure import Failure
from presentation.terminal import print_json, say

if TYPE_CHECKING:
    from flpadpm.studies.steward import Steward
    from flpadpm.studies.syft_folder import SyftFolder

app = command.new_app("Have each member's steward approve a run, through PySyft.")

Syft = Annotated[Path, option("syft", "DIR", "The shared Syft folder.")]
Email = Annotated[str, option("email", "ADDRESS", "Your own datasite's address.")]
Digest = Annotated[str, typer.Argument(metavar="DIGEST", help="The plan's, in full.")]


@app.command()
def publish(syft: Syft, email: Email, as_json: JsonFlag = False) -> None:
    """Steward: publish the schema and a synthetic mock. No logs are read."""
    folder = _folder(syft, email)
    from flpadpm.studies import card

    mock = card.publish(folder)
    if as_json:
        print_json({"mock": mock})
        return
    say("Published a dataset card and a synthetic mock. A researcher can try it with:")
    say(f"  {shlex.join(['flpadpm', 'simulate', '--data', str(mock)])}")


@app.command()
def request(
    syft: Syft,
    email: Email,
    label: Annotated[
        Literal["outcome", "inactivity"], option("label", None, "A steward approves one kind.")
    ],
    to: Annotated[
        list[str] | None,
        typer.Option(metavar="ADDRESS", help="Repeat it for several. By default, all with a card."),
    ] = None,
    model: plan_options.Model = Settings.model,
    rounds: plan_options.Rounds = Settings.rounds,
    local_steps: plan_options.LocalSteps = None,
    nodes_per_round: plan_options.NodesPerRound = None,
    learning_rate: plan_options.LearningRate = None,
    horizon: plan_options.Horizon = Settings.horizon,
    seed: plan_options.Seed = Settings.seed,
    as_json: JsonFlag = False,
) -> None:
    """Coordinator: submit a run's plan to the members' datasites."""
    folder = _folder(syft, email)
    from flpadpm.studies import requesting

    settings = Settings(
        rounds=rounds,
        model=model,
        local_steps=local_steps,
        nodes_per_round=nodes_per_round,
        learning_rate=learning_rate,
        label=label,
        horizon=horizon,
        seed=seed,
    )
    (print_json if as_json else wording.show_request)(requesting.request(folder, settings, to))


@app.command()
def status(syft: Syft, email: Email, as_json: JsonFlag = False) -> None:
    """Coordinator: show the answers, and the deposited guarantees."""
    folder = _folder(syft, email)
    from flpadpm.studies import requesting

    (print_json if as_json else wording.show_answers)(requesting.answers(folder))


@app.command("list")
def list_studies(
    syft: Syft, email: Email, data: Data, state: State = None, as_json: JsonFlag = False
) -> None:
    """Steward: list the requested plans, and where each stands."""
    (print_json if as_json else wording.show_studies)(_steward(syft, email, data, state).studies())


@app.command()
def show(
    digest: Digest,
    syft: Syft,
    email: Email,
    data: Data,
    state: State = None,
    epsilon: Epsilon = None,
    as_json: JsonFlag = False,
) -> None:
    """Steward: show a plan, and what it would cost in privacy budget."""
    review = _steward(syft, email, data, state).review(digest, epsilon)
    (print_json if as_json else wording.show_review)(review)


@app.command()
def approve(
    digest: Digest,
    syft: Syft,
    email: Email,
    data: Data,
    state: State = None,
    epsilon: Epsilon = None,
    as_json: JsonFlag = False,
) -> None:
    """Steward: let the node join one run of exactly this plan."""
    study = _steward(syft, email, data, state).approve(digest, epsilon)
    (print_json if as_json else wording.show_approval)(study)


@app.command()
def reject(
    digest: Digest,
    syft: Syft,
    email: Email,
    data: Data,
    state: State = None,
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For the coordinator to read.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Steward: reject a plan, or withdraw its approval."""
    studies = _steward(syft, email, data, state).reject(digest, reason)
    (print_json if as_json else wording.show_rejections)(studies)


@app.command()
def deposit(
    syft: Syft, email: Email, data: Data, state: State = None, as_json: JsonFlag = False
) -> None:
    """Steward: deposit the guarantee of each run that has ended."""
    (print_json if as_json else wording.show_deposits)(_steward(syft, email, data, state).deposit())


def _folder(syft: Path, email: str) -> "SyftFolder":
    try:
        from flpadpm.studies.syft_folder import SyftFolder
    except ModuleNotFoundError:
        raise Failure(
            "The study commands need PySyft, which the extra flpadpm[syft] brings. In flpadpm's "
            "source folder, run: pip install '.[syft]' --constraint constraints.txt"
        ) from None
    return SyftFolder(syft, email)


def _steward(syft: Path, email: str, data: Path, state: Path | None) -> "Steward":
    folder = _folder(syft, email)
    from flpadpm.studies.steward import Steward

    return Steward(folder, data, state)
