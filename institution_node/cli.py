"""The `institution_node` command, and those of its subcommands that work on the node's own data."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from institution_node import consortium_commands, course_commands
from institution_node.command_options import Data, Epsilon, Model, OptionalData, State
from institution_node.opening import node_and_people, trained_node
from models.catalogue import DEFAULT_MODEL
from presentation import command
from presentation.command import JsonFlag
from presentation.failure import BadInput
from presentation.files import write_text
from presentation.terminal import messages, print_json, say

app = command.new_app("Train and score beside an institution's logs, which never leave it.")
app.add_typer(consortium_commands.app)
app.add_typer(course_commands.app)


@app.command()
def check(
    data: Data,
    counts: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the daily counts there.")
    ] = None,
    draft: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Draft courses.csv and breaks.csv there.")
    ] = None,
    state: State = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what was read from the data folder, what was left out, and why."""
    from institution_node import check as checking
    from institution_node.logs.folder import load_logs
    from institution_node.state import cache_in, note_output, state_for
    from presentation.frames import check_frame_name, write_frame

    if counts:
        check_frame_name(counts)
    state = state_for(state, data)
    logs = load_logs(data, cache=cache_in(state))
    if draft:
        for path in checking.write_drafts(logs, draft):
            messages.print(f"Wrote a draft to {path}")
    if counts:
        note_output(state, counts)
        write_frame(checking.daily_counts(logs), counts)
        messages.print(f"Wrote {counts}")
    (print_json if as_json else checking.show)(checking.summarise(logs))


@app.command()
def predict(
    data: Data,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .html, .csv or .parquet file.")],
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
    top: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=10**9, help="List only the first N to contact."),
    ] = None,
    by: Annotated[
        Literal["tutor", "course"] | None,
        typer.Option(metavar="tutor|course", help="Write a file for each, named after --out."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the list of learners at risk, with reasons and a suggested action."""
    from institution_node.state import existing_state
    from presentation.frames import check_frame_name

    check_frame_name(out, or_page=True)
    state = existing_state(state, data)
    node, people = node_and_people(data, state, need_tutors=by == "tutor")
    from institution_node.advice.lists import write_lists

    files = write_lists(node, people, state, out, as_of=as_of, day=day, top=top, by=by)
    if as_json:
        facts = {"predicts": str(node.model.label), "export_age_days": node.export_age()}
        each = {str(path): rows for path, rows in files.items()}
        print_json({"out": out, "enrolments": sum(files.values()), "files": each} | facts)
        return
    for path, rows in files.items():
        say(f"Wrote {rows:,} enrolments to {path}")
    say(f"Risk means {node.model.label}.")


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
    from institution_node.state import existing_state
    from presentation.frames import check_frame_name, write_frame

    if out:
        check_frame_name(out, or_json=True)
    evaluation = trained_node(data, existing_state(state, data)).evaluate()
    if out and out.suffix.lower() == ".json":
        write_text(json.dumps(evaluation, indent=2), out)
    elif out:
        write_frame(pl.from_dicts(verdict.flat_rows(evaluation), infer_schema_length=None), out)
    (print_json if as_json else verdict.show)(evaluation)
    if out:
        messages.print(f"Wrote {out}")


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
    from institution_node.state import existing_state, state_for
    from presentation.page import is_page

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
    if out and not is_page(out):
        raise BadInput(f"{out}: the name must end in .html. For JSON, give --json.")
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
    from institution_node.state import state_for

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


def main() -> None:
    command.run(app)
