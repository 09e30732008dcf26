"""Stopping at once on Ctrl-C or SIGTERM, for a process that a kill would not harm either."""

import logging
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from presentation.files import discard_drafts

log = logging.getLogger(__name__)


@contextmanager
def stopping_with(last_line: str) -> Iterator[None]:
    """It raises nothing, since locks, imports and finalisers can mangle or swallow an exception."""

    def stop(*_: object) -> None:
        try:
            log.warning("%s", last_line)
            discard_drafts()
        finally:
            os._exit(1)

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in signal.SIGINT, signal.SIGTERM:
                handlers.callback(signal.signal, number, signal.signal(number, stop))
        yield
