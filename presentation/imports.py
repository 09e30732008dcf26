"""Importing large libraries quickly."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def lasting_imports() -> Iterator[None]:
    """torch's objects last for good, and searching them for garbage takes a quarter of its import
    and more at exit."""
    modules = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules:  # A second time, it would only keep garbage.
            gc.freeze()
        gc.enable()
