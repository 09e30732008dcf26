"""The frame around each console script: logging, signals and exit codes."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from presentation import logs
from presentation.failure import BadInput, Failure

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]
HealthFlag = Annotated[bool, typer.Option("--health", help="Exit 0 only if it is serving.")]
# It has no variable, which would replace the key at every start.
NewKeyFlag = Annotated[bool, typer.Option("--new-key", help="Replace the key, and keep the rest.")]


def option(name: str, metavar: str | None, text: str) -> Any:
    """The flag `--name`, which overrides the variable `FLPADPM_NAME`."""
    variable = "FLPADPM_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", metavar=metavar, help=text, envvar=variable)


Federation = Annotated[
    Path | None,
    option("federation", "DIR", "The membership folder. By default, one for this user alone."),
]
LogFormat = Annotated[logs.Format, option("log-format", None, "json: one object a line.")]


def prevailing(context: typer.Context, first: str, second: str) -> str:
    """Of two options that exclude each other and are both set, the one typed as a flag."""
    sources = {name: context.get_parameter_source(name) for name in (first, second)}
    typed = [name for name, source in sources.items() if source and source.name == "COMMANDLINE"]
    if len(typed) != 1:
        flags = " or ".join(f"--{name.replace('_', '-')}" for name in sources)
        raise BadInput(f"Give {flags}, and not both.")
    return typed[0]


def new_app(summary: str) -> typer.Typer:
    app = typer.Typer(
        help=summary,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)  # Keeps a lone command a subcommand.
    return app


def run(app: typer.Typer) -> None:
    """Run a command line. SIGTERM acts as Ctrl-C, and an expected failure has no traceback."""
    logs.start()
    logs.choose("json" if os.environ.get("FLPADPM_LOG_FORMAT") == "json" else "text")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except Failure as failure:
        _stop(str(failure), failure.exit_code)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _stop(f"{where}{error.strerror or error}. Put that right and run the command again.", 1)


def _stop(message: str, exit_code: int) -> NoReturn:
    logs.last_word(message)
    sys.exit(exit_code)
