"""One module for each layout. Its `read` is a `Reader`, listed in `folder.READERS`."""

from institution_node.logs.readers import kdd, machine_logs, oulad, plain, xuetangx
from institution_node.logs.reading import Reader

# The first to claim a file reads it, so the plain layout, with its many synonyms, comes last.
READERS: tuple[Reader, ...] = (
    machine_logs.read,  # leaves opt-out lists alone, unless they need the logs' ids
    plain.read_opt_outs,
    oulad.read,
    kdd.read,
    xuetangx.read,
    plain.read,
)
