"""The log on standard error: lines for a person, or one JSON object a line for a collector."""

import json
import logging
import sys
from datetime import UTC, datetime
from typing import Literal

from presentation.terminal import messages, printable

Format = Literal["text", "json"]

_OURS = ("coordinator", "flpadpm", "institution_node", "presentation", "privacy")


class _Lines(logging.Handler):
    as_json = False

    def emit(self, record: logging.LogRecord) -> None:
        if self.as_json:
            entry = {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat("T", "milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": logging.Formatter().format(record),
            }
            sys.stderr.write(json.dumps(entry) + "\n")
            return
        # Through the shared console, so that a progress bar stays below the log.
        style = "yellow" if record.levelno >= logging.WARNING else None
        messages.print(printable(self.format(record)), style=style)


_lines = _Lines()
_lines.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))


def start() -> None:
    for name in _OURS:
        logger = logging.getLogger(name)
        logger.addHandler(_lines)
        logger.setLevel(logging.INFO)
        logger.propagate = False


def choose(chosen: Format) -> None:
    _lines.as_json = chosen == "json"
    if _lines.as_json:
        # Nothing else may reach standard error: no progress bar, library warning or traceback.
        messages.is_interactive = False
        logging.getLogger().addHandler(_lines)
        logging.captureWarnings(True)
        sys.excepthook = lambda *fault: logging.critical("Unexpected error.", exc_info=fault)


def last_word(message: str) -> None:
    """Say why the command stops."""
    if _lines.as_json:
        logging.getLogger("flpadpm").error("%s", message)
    else:
        messages.print(f"Error: {printable(message)}")
