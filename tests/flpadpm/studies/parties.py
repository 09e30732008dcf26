"""The parties to a study, each with the flags that it would type."""

from dataclasses import replace

import polars as pl

from flpadpm.cli import app
from flpadpm.folders import write_folder
from flpadpm.synthetic import synthetic_logs
from institution_node.state.enrolment import initialise
from tests.commands import invoke, invoke_json

PRIVATE = "pupil-"  # begins every learner's id at a member


class Party:
    def __init__(self, root, name):
        self.name, self.email, self.syft = name, f"{name}@example.org", root / "syft"
        self.syft.mkdir(exist_ok=True)
        self.flags = "--syft", self.syft, "--email", self.email

    def text(self, *command):
        return invoke(app, "study", *command, *self.flags)

    def json(self, *command):
        return invoke_json(app, "study", *command, *self.flags)


class Member(Party):
    def __init__(self, root, name, learners=100):
        super().__init__(root, name)
        self.data, self.state = root / name / "logs", root / name / "state"
        logs = synthetic_logs(learners, seed=learners)
        enrolments = logs.enrolments.with_columns(learner=PRIVATE + pl.col("learner"))
        write_folder(replace(logs, enrolments=enrolments), self.data)
        (self.data / "institution.toml").write_text("[privacy]\nrequire_approval = true\n")
        initialise(name, root / "federation", self.state)
        self.mock = Party(root, name).json("publish")["mock"]
        self.node = "--data", self.data, "--state", self.state
        self.flags += self.node

    def statuses(self):
        return [study["status"] for study in self.json("list")]
