"""The commands that read the logs, write the lists and measure the model."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from institution_node.commands.options import Data, State
from institution_node.opening import node_and_people, trained_node
from presentation.command import JsonFlag
from presentation.files import PAGE, TABLE, check_output, is_page, write_text
from presentation.terminal import messages, print_json, say

app = typer.Typer()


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
    from institution_node.logs.calendar.drafts import write_drafts
    from institution_node.logs.folder import load_logs
    from institution_node.state.location import cache_in, state_for
    from institution_node.state.outputs import check_destination, note_outputs
    from presentation.frames import write_frame

    check_output(draft and draft / "courses.draft.csv", *TABLE)
    check_destination(counts, data, state, *TABLE)
    state = state_for(state, data)
    logs = load_logs(data, cache=cache_in(state))
    if draft:
        for path in write_drafts(logs, draft):
            messages.print(f"Wrote a draft to {path}")
    if counts:
        note_outputs(state, [counts])
        write_frame(logs.daily_counts(), counts)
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
        typer.Option(
            metavar="N", min=1, max=10**9, help="List only the first N enrolments of each part."
        ),
    ] = None,
    by: Annotated[
        Literal["tutor", "course"] | None,
        typer.Option(metavar="tutor|course", help="Write a file for each, named after --out."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Write the list of learners at risk, with reasons and a suggested action."""
    from institution_node.state.location import existing_state
    from institution_node.state.outputs import check_destination

    check_destination(out, data, state, *PAGE, *TABLE)
    state = existing_state(state, data)
    node, people = node_and_people(data, state, need_tutors=by == "tutor")
    from institution_node.advice.lists import write_lists

    files = write_lists(node, people, state, out, as_of=as_of, day=day, top=top, by=by)
    if as_json:
        facts = {"predicts": str(node.model.label), "export_age_days": node.export_age()}
        each = {str(path): rows for path, rows in files.items()}
        print_json({"out": out, "enrolments": sum(files.values()), "files": each} | facts)
        return
    parts = f", at most {top:,} in each part," if top and is_page(out) else ""
    for path, rows in files.items():
        say(f"Wrote {rows:,} enrolments{parts} to {path}")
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
    from institution_node.scoring import verdict
    from institution_node.state.location import existing_state
    from institution_node.state.outputs import check_destination
    from presentation.frames import write_rows

    check_destination(out, data, state, ".json", *TABLE)
    state = existing_state(state, data)
    evaluation = trained_node(data, state).evaluate()
    if out and out.suffix.lower() == ".json":
        write_text(json.dumps(evaluation, indent=2), out)
    elif out:
        write_rows(verdict.flat_rows(evaluation), out)
    (print_json if as_json else verdict.show)(evaluation)
    if out:
        messages.print(f"Wrote {out}")
