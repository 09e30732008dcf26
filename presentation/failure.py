"""The one way to report a failure that the product expects."""

from pathlib import Path


class Failure(Exception):
    """Something went wrong, and the message says what and how to put it right."""

    exit_code = 1


class BadInput(Failure):
    """The fault lies in a file, a setting or an argument that the user gave."""

    exit_code = 2


class Altered(BadInput):
    def __init__(self, output: Path) -> None:
        super().__init__(
            f"{output} has been changed since it was written, and cannot be read. "
            "Delete it or move it away, and run the command again."
        )


def check_version(path: Path, found: int, known: int) -> None:
    """Every stored format has a version, and none from a later release is read."""
    if found > known:
        raise Failure(f"{path} was written by a later release. Upgrade flpadpm to use it.")
