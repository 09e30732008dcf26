"""The data-protection officer's commands."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from institution_node.commands.options import Data, Epsilon, Model, OptionalData, State
from models.catalogue import DEFAULT_MODEL
from presentation.command import JsonFlag
from presentation.failure import BadInput
from presentation.files import PAGE, check_output, write_text
from presentation.terminal import messages, print_json, say

app = typer.Typer()


@app.command("privacy-report")
def privacy_report(
    data: OptionalData = None,
    state: State = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write a printable page there.")
    ] = None,
    preview: Annotated[
        bool, typer.Option("--preview", help="Say what a run would cost. It needs --data.")
    ] = False,
    rounds: Annotated[int, typer.Option(min=1, max=10**6, help="Of the run to preview.")] = 100,
    local_steps: Annotated[int | None, typer.Option(min=1, max=10**6, help="Likewise.")] = None,
    model: Model = DEFAULT_MODEL,
    epsilon: Epsilon = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what this node's learners have spent, or what another run would cost them."""
    from institution_node.oversight import report, wording
    from institution_node.state.location import existing_state, state_for

    if preview:
        if data is None or out:
            raise BadInput("--preview needs --data, and takes no --out.")
        from institution_node.oversight import preview as previewing

        cost = previewing.preview(
            data,
            state_for(state, data),
            model=model,
            rounds=rounds,
            local_steps=local_steps,
            epsilon=epsilon,
        )
        (print_json if as_json else wording.show_preview)(cost)
        return
    check_output(out, *PAGE)
    found = report.privacy_report(existing_state(state, data), data)
    if out:
        write_text(wording.page(found), out)
    (print_json if as_json else wording.show)(found)
    if out:
        messages.print(f"Wrote {out}")


@app.command()
def erase(
    learner: Annotated[str, typer.Option(metavar="ID", help="As the risk lists spell it.")],
    data: Data,
    state: State = None,
    as_json: JsonFlag = False,
) -> None:
    """Take one learner out of the node's cache, outputs and local model, and of all later work."""
    from institution_node.oversight import erasure
    from institution_node.state.location import state_for

    state = state_for(state, data)
    done = erasure.erase(learner, data, state)
    if as_json:
        print_json(asdict(done))
        return
    say(f"The learner is listed in {done.opt_outs}, and is dropped whenever the logs are read.")
    for path, rows in done.outputs.items():
        say(f"Rows taken out of {path}: {rows:,}")
    for path in done.deleted:
        say(f"Deleted {path}, which named the learner. Run predict to write it again.")
    model = "and the local model is rebuilt" if done.model_rebuilt else "and there is no model"
    say(f"In {state}, the cache is cleared, {model}.")
    say("The exports, any copies of the outputs, and what past runs learnt are not changed.")
