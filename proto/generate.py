"""Generate the typed stubs: `python proto/generate.py [OUT]`, by default in place."""

import os
import sys
from pathlib import Path

from grpc_tools import protoc

HERE = Path(__file__).parent


def generate(out: Path) -> int:
    # protoc looks for the mypy plug-ins on PATH.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    status = 0
    for source in sorted(HERE.glob("*.proto")):
        outputs = [f"--python_out={out}", f"--mypy_out=quiet:{out}"]
        if "\nservice " in source.read_text(encoding="utf-8"):
            outputs += [f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}"]
        name = f"flpadpm_proto/{source.name}"
        status |= protoc.main(["protoc", f"-Iflpadpm_proto={HERE}", *outputs, name])
    return status


if __name__ == "__main__":
    sys.exit(generate(Path(sys.argv[1]) if len(sys.argv) > 1 else HERE))
