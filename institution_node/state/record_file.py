"""A small, versioned JSON file in a node's state, which several processes may change."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import filelock
from pydantic import BaseModel

from presentation.failure import Failure, check_version
from presentation.files import write_text

_VERSION = 1

Content = TypeVar("Content", bound=BaseModel)


class RecordFile(Generic[Content]):
    def __init__(self, path: Path, empty: Content, *, remedy: str) -> None:
        """`empty` stands for a missing file, and `remedy` says what to do about a damaged one."""
        self.path, self._empty, self._remedy = path, empty, remedy

    def read(self) -> Content:
        try:
            stored = json.loads(self.path.read_bytes())
            check_version(self.path, stored["version"], _VERSION)
            return self._empty.model_validate(stored)
        except FileNotFoundError:
            return self._empty.model_copy(deep=True)
        except (ValueError, KeyError, TypeError):
            raise Failure(f"{self.path} is damaged. {self._remedy}") from None

    @contextmanager
    def changing(self) -> Iterator[Content]:
        """What the block does to the content is saved, unless it raises."""
        with filelock.FileLock(self.path.with_suffix(".lock"), mode=0o600):
            content = self.read()
            before = content.model_dump()
            yield content
            if (after := content.model_dump()) != before:
                text = json.dumps({"version": _VERSION} | after, indent=2, default=str)
                write_text(text, self.path)
