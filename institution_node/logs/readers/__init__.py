"""One module for each layout. Its `read` is a `Reader`, listed in `READERS`."""

from institution_node.logs.readers import (
    canvas,
    kdd,
    machine_logs,
    moodle_logstore,
    moodle_report,
    oulad,
    plain,
    xuetangx,
)
from institution_node.logs.reading import Reader

# The first to claim a file reads it, so the plain layout, with its many synonyms, comes last.
READERS: tuple[Reader, ...] = (
    machine_logs.read,  # leaves opt-out lists alone, unless they need the logs' ids
    plain.read_opt_outs,
    moodle_logstore.read,  # before the reports, which it must see
    moodle_report.read,
    canvas.read,
    oulad.read,
    kdd.read,
    xuetangx.read,
    plain.read,
)
