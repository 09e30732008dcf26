"""The frame around each console script: logging, signals and exit codes."""

import logging
import signal
import sys
from typing import Annotated, Any, NoReturn

import typer

from presentation.failure import BadInput, Failure
from presentation.terminal import messages, printable

JsonFlag = Annotated[bool, typer.Option("--json", help="Print JSON.")]

_OUR_LOGGERS = ("coordinator", "flpadpm", "institution_node", "privacy")


def option(name: str, metavar: str | None, text: str) -> Any:
    """The flag `--name`, which overrides the variable `FLPADPM_NAME`."""
    variable = "FLPADPM_" + name.upper().replace("-", "_")
    return typer.Option(f"--{name}", metavar=metavar, help=text, envvar=variable)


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
    handler = _LogLines()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    for name in _OUR_LOGGERS:
        logger = logging.getLogger(name)
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app()
    except Failure as failure:
        _stop(str(failure), failure.exit_code)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _stop(f"{where}{error.strerror or error}. Put that right and run the command again.", 1)


def _stop(message: str, exit_code: int) -> NoReturn:
    messages.print(f"Error: {printable(message)}")
    sys.exit(exit_code)


class _LogLines(logging.Handler):
    """Prints through the shared console, so that a progress bar stays below the log."""

    def emit(self, record: logging.LogRecord) -> None:
        style = "yellow" if record.levelno >= logging.WARNING else None
        messages.print(printable(self.format(record)), style=style)
