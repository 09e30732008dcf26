"""Writes that really fail, with no need for root."""

import resource
from contextlib import contextmanager


@contextmanager
def fill_disk():
    """Yields a function after which no file of this process can be written beyond `room` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda room=0: resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
