"""A node is killed at each line of a round in turn. Its ledger must cover the steps that ran."""

import subprocess
import sys
from pathlib import Path

VICTIMS = """
import itertools, mmap, os, signal, sys
from pathlib import Path

from flpadpm.synthetic import synthetic_logs
from institution_node.training.device import prepare_device
from privacy.budget.ledger import Ledger
from tests.institution_node.nodes import SHARED, node_of, run_of

prepare_device("cpu")
state = Path(sys.argv[1])
node = node_of(state, synthetic_logs(20))
node.join(run_of("one", rounds=1000))
node.train(1, SHARED)
WATCHED = ("run_training.py", "ledger.py", "trainer.py", "tensor_file.py", "files.py")
begun = mmap.mmap(-1, 1)

for last_line in itertools.count(1):
    before, begun[0] = Ledger(state).run("one").steps, 0
    if (child := os.fork()) == 0:
        lines = itertools.count(1)

        def trace(frame, event, _):
            if not frame.f_code.co_filename.endswith(WATCHED):
                return None
            if event == "call" and frame.f_code.co_name == "draw_batch":
                begun[0] += 1
            if event == "line" and next(lines) == last_line:
                os.kill(os.getpid(), signal.SIGKILL)
            return trace

        sys.settrace(trace)
        node.train(1, SHARED)
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    print(begun[0], Ledger(state).run("one").steps - before, flush=True)
    if not os.WIFSIGNALED(status):
        sys.exit(status > 0)
"""


def test_the_ledger_is_never_below_the_steps_that_were_begun(tmp_path):
    line = [sys.executable, "-c", VICTIMS, tmp_path / "state"]
    done = subprocess.run(line, cwd=Path(__file__).parents[3], capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr.decode()
    outcomes = [tuple(map(int, row.split())) for row in done.stdout.splitlines()]
    assert len(outcomes) > 50
    assert set(outcomes) == {(0, 0), (0, 2), (1, 2), (2, 2)}  # (begun, charged)
