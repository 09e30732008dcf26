import subprocess
import sys
from pathlib import Path

PROTO = Path(__file__).parents[1] / "proto"


def stubs(folder):
    return {path.name: path.read_text() for path in (folder / "flpadpm_proto").glob("*_pb2*")}


def test_the_stubs_are_what_the_proto_files_generate(tmp_path):
    subprocess.run([sys.executable, PROTO / "generate.py", tmp_path], check=True)
    fresh, stored = stubs(tmp_path), stubs(PROTO)
    assert "secagg_pb2.py" in fresh
    stale = sorted(name for name in fresh | stored if fresh.get(name) != stored.get(name))
    assert not stale, "run `python proto/generate.py`"
