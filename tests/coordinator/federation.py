"""A federation on loopback: the real coordinator and client, with participants of no data."""

import shutil
import sqlite3
import threading
import time
from concurrent.futures import Future
from contextlib import closing

import numpy as np

from coordinator.enrolment import initialise
from coordinator.launch import coordinate
from coordinator.settings import Settings, Waits
from flpadpm.processes import free_address
from flpadpm_proto.federation_pb2 import Declaration, Guarantee
from institution_node.connection.client import take_part
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership

PATIENCE = 30
INITIAL = {
    "head.weight": np.arange(6, dtype=np.float32).reshape(2, 3) / 8,
    "head.bias": np.array([-1, 1], dtype=np.float32),
}
START = np.concatenate([values.ravel() for values in INITIAL.values()])


class Vanished(Exception):
    """Stands for the death of a node's process."""


class Light:
    """Its update is `step` in every coordinate. `on_train` runs first, and may block or raise."""

    def __init__(self, step=0.0, *, on_train=None, allowance=None, min_threshold=3, **declared):
        self.step, self.on_train, self.allowance = step, on_train, allowance
        self.min_threshold = min_threshold
        self.declaration = Declaration(guarantee=Guarantee(epsilon=3, delta=1e-6), **declared)
        self.run, self.rounds, self.shown, self.finals = None, [], [], {}
        self.requires_dp, self.notes = False, []

    def note(self, event, **facts):
        self.notes.append((event, facts))

    def declare(self):
        return self.declaration

    def join(self, run):
        self.run = run

    def train(self, round_number, shared):
        if self.on_train:
            self.on_train(round_number)
        if len(self.rounds) == self.allowance:
            return None
        self.rounds.append(round_number)
        self.shown.append(shared)
        return np.full_like(shared, self.step)

    def finish(self, shared):
        self.finals[self.run.id] = shared

    def has_finished(self, run_id):
        return run_id in self.finals

    @property
    def final(self):
        return self.finals[self.run.id]


def vanish_in(round_number):
    def on_train(number):
        if number == round_number:
            raise Vanished

    return on_train


def finish_a_run(participant, **where):
    """As `serve --once` does."""
    before = len(participant.finals)
    while len(participant.finals) == before:
        take_part(participant, **where)


def in_thread(function, *args, **kwargs):
    future = Future()

    def work():
        try:
            future.set_result(function(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


class Federation:
    def __init__(self, root):
        self.root, self.state, self.folder = root, root / "coordinator", root / "federation"
        initialise(self.folder, self.state)
        self.membership = Membership(self.folder)
        self.address = free_address()
        self.identities, self.nodes = {}, {}

    def enrol(self, *names):
        for name in set(names) - set(self.identities):
            self.identities[name] = Identity.generate(name, Role.MEMBER)
            self.membership.enrol(self.identities[name].certificate)

    def own_copy(self, name):
        """The folder as one party keeps it, which later changes do not reach."""
        return Membership(shutil.copytree(self.folder, self.root / f"copy-{name}"))

    def serve(self, membership=None, **participants):
        self.enrol(*participants)
        for name, participant in participants.items():
            self.nodes[name] = in_thread(
                finish_a_run,
                participant,
                address=self.address,
                identity=self.identities[name],
                membership=membership or self.membership,
            )
        return participants

    def start(self, *, grace=PATIENCE, train=PATIENCE, stage=PATIENCE, **settings):
        where = {"listen": self.address, "federation": self.folder, "state": self.state}
        waits = Waits(grace, train, stage, limit=PATIENCE)
        return in_thread(coordinate, Settings(**where, **settings, waits=waits))

    def run(self, **settings):
        return self.start(**settings).result(PATIENCE)

    def await_nodes(self, *names):
        for name in names or self.nodes:
            self.nodes[name].result(PATIENCE)

    def query(self, sql):
        with closing(sqlite3.connect(self.state / "runs.sqlite")) as database:
            return database.execute(sql).fetchall()

    def sums(self):
        """For each finished round, the initials of the members whose updates were in it."""
        rows = self.query(
            "SELECT group_concat(name, '') FROM participation JOIN members USING (run, member) "
            "WHERE in_sum GROUP BY run, round ORDER BY round"
        )
        return ["".join(sorted(names)) for (names,) in rows]

    def close(self):
        """Nodes that are still waiting stop once they find themselves out of their folder."""
        for path in self.root.glob("**/member-*.pem"):
            path.unlink()
