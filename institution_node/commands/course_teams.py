"""The node's subcommands for course teams."""

from pathlib import Path
from types import ModuleType
from typing import Annotated

import typer

from institution_node.commands.options import Data, State
from institution_node.opening import trained_node
from presentation.command import JsonFlag
from presentation.files import PAGE, TABLE, is_page, write_text
from presentation.terminal import messages, print_json

app = typer.Typer()

Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="An .html page, or a .csv or .parquet table.")
]


@app.command()
def paths(data: Data, state: State = None, out: Out = None, as_json: JsonFlag = False) -> None:
    """Find the routes through a course that go with more or less dropout. It needs no model."""
    from institution_node.logs.folder import load_logs
    from institution_node.state.location import cache_in, check_erasures, has_state, state_for
    from institution_node.state.outputs import check_destination

    check_destination(out, data, state, *PAGE, *TABLE)
    if has_state(state := state_for(state, data)):
        check_erasures(state, data)
    logs = load_logs(data, cache=cache_in(state))
    from institution_node.course_teams.paths import analysis, report

    _deliver(report, analysis.analyse(data, logs), out, as_json=as_json)


@app.command()
def patterns(data: Data, state: State = None, out: Out = None, as_json: JsonFlag = False) -> None:
    """Show the learning patterns that the model has found in each course."""
    from institution_node.state.location import existing_state
    from institution_node.state.outputs import check_destination

    check_destination(out, data, state, *PAGE, *TABLE)
    node = trained_node(data, existing_state(state, data))
    from institution_node.course_teams.patterns import analysis, report

    _deliver(report, analysis.analyse(node.model, node.timeline), out, as_json=as_json)


def _deliver(report: ModuleType, analysis: object, out: Path | None, *, as_json: bool) -> None:
    """Both packages' `report` modules have `page`, `table`, `facts` and `show`."""
    from presentation.frames import write_frame

    if out and is_page(out):
        write_text(report.page(analysis), out)
    elif out:
        write_frame(report.table(analysis), out)
    if as_json:
        print_json(report.facts(analysis))
    else:
        report.show(analysis)
    if out:
        messages.print(f"Wrote {out}")
