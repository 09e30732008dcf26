"""Run inside a container: print what it is, and all that it can read and write."""

import errno
import json
import os
from importlib.metadata import distributions
from pathlib import Path


def private_files():
    for folder, folders, names in os.walk("/"):
        if folder == "/":
            folders[:] = set(folders) - {"proc", "sys"}
        for name in {"identity.json", "activity.parquet", "runs.sqlite"}.intersection(names):
            yield f"{folder}/{name}"


def writing(folder):
    try:
        Path(folder, "written").touch()
        Path(folder, "written").unlink()
    except OSError as error:
        return errno.errorcode[error.errno]
    return "allowed"


status = dict(line.split(":", 1) for line in Path("/proc/1/status").read_text().splitlines())
found = {
    "status": {key: value.split() for key, value in status.items()},
    "writing": {folder: writing(folder) for folder in ("/", "/federation", "/data", "/state")},
    "private_files": sorted(private_files()),
    "certificate": json.loads(Path("/state/identity.json").read_text())["certificate"],
    "federation": [path.read_text() for path in Path("/federation").glob("*.pem")],
    "versions": {one.name: one.version for one in distributions()},
}
print(json.dumps(found))
