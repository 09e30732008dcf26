"""Checks on paths in a folder that others can write to. The library follows any, at any size."""

import stat
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import yaml
from pydantic import BaseModel

from presentation.failure import BadInput

_MAX_BYTES = 1 << 16

Parsed = TypeVar("Parsed")
Model = TypeVar("Model", bound=BaseModel)


class Unusable(Exception):
    """Why a file's content will not do."""


def check_unlinked(root: Path, path: Path) -> None:
    """A link could lead a reading to a learner's rows, or a writing to the node's state."""
    for part in (path, *path.parents[: len(path.relative_to(root).parts) - 1]):
        if part.is_symlink():
            raise BadInput(f"{part} is a link, and none is followed here. Remove it.")
    if path.exists() and not path.is_dir():
        found = path.stat()
        if not stat.S_ISREG(found.st_mode) or found.st_nlink > 1:
            raise BadInput(f"{path} is a hard link or a special file. Remove it.")


def read(root: Path, path: Path, parse: Callable[[str], Parsed]) -> Parsed:
    check_unlinked(root, path)
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_BYTES + 1)
        if len(content) > _MAX_BYTES:
            raise Unusable(f"it is larger than {_MAX_BYTES >> 10} KiB")
        return parse(content.decode())
    except OSError as error:
        cause = error.strerror
    except Unusable as error:
        cause = str(error)
    except Exception:  # Parsers raise all kinds, and their messages quote the text.
        cause = "it is malformed"
    raise BadInput(f"{path} cannot be used: {cause}. Remove it, or have it written again.")


def read_yaml(root: Path, path: Path, model: type[Model]) -> Model:
    return read(root, path, lambda text: model.model_validate(_plain_yaml(text)))


def _plain_yaml(text: str) -> object:
    """With aliases, a few lines could expand to gigabytes."""
    if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
        raise Unusable("it has YAML aliases")
    return yaml.safe_load(text) or {}
