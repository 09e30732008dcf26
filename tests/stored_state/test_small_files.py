"""Version 1 of the node's small JSON files, as it was first written, must always open."""

import json
import os

from flpadpm_proto.federation_pb2 import Plan, Run
from institution_node.policy import Policy
from institution_node.state.approvals import Approvals
from institution_node.state.outputs import note_outputs, outputs

APPROVALS = """{
  "version": 1,
  "decisions": [
    {
      "digest": "b3fe1a60ae9e6e79121cbe60c1e717de71a17412ac455239091cfe4accc31442",
      "plan": {
        "label": 1,
        "learning_rate": 0.008,
        "local_steps": 1,
        "model": "flpadpm",
        "rounds": 100
      },
      "requests": [
        "first"
      ],
      "approved": true,
      "limits": {
        "epsilon": 3.0,
        "lifetime_epsilon": 8.0,
        "delta": 1e-6
      },
      "run": null
    }
  ]
}"""


def test_an_approval_still_admits_its_plan(tmp_path):
    (tmp_path / "approvals.json").write_text(APPROVALS)
    approvals = Approvals(tmp_path)
    plan = Plan(model="flpadpm", rounds=100, local_steps=1, learning_rate=0.008, label=1)
    approvals.claim(Run(id="one", plan=plan), Policy())
    assert [(one.run, one.requests) for one in approvals.decisions()] == [("one", ["first"])]


def test_the_outputs_still_name_their_files_and_each_series(tmp_path):
    (earlier := tmp_path / "list-ames.csv").touch()
    stored = {"version": 1, "files": [str(earlier)], "series": {"tutor list.csv": [str(earlier)]}}
    (tmp_path / "outputs.json").write_text(json.dumps(stored))
    later = tmp_path / os.fsdecode(b"list-b\xe9a.csv")  # a name that is not UTF-8
    note_outputs(tmp_path, [later], series="tutor list.csv")
    assert outputs(tmp_path) == [earlier, later]
    assert not earlier.exists()
