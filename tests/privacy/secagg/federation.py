"""An attempt that a test can stop at any stage, with every message passing through bytes."""

from functools import cache

import numpy as np

from flpadpm_proto.federation_pb2 import Plan
from privacy.secagg import Aggregator, Contributor, RoundContext
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity

LENGTH = 64
PLAN = Plan(model="flpadpm", rounds=100)
CONTEXT = RoundContext.of("run", 7, 0, PLAN, np.zeros(LENGTH, np.float32))


@cache
def identities(count):
    made = (Identity.generate(f"member-{number}", Role.MEMBER) for number in range(count))
    return {identity.certificate.fingerprint: identity for identity in made}


def carried(message):
    return type(message).FromString(message.SerializeToString())


class Attempt:
    def __init__(self, count=5, *, contexts=(), minimums=(), context=CONTEXT):
        """`contexts` and `minimums` apply to the first members, in order."""
        self.identities = identities(count)
        self.order = list(self.identities)
        self.members = {member: each.certificate for member, each in self.identities.items()}
        values = (
            np.random.default_rng(count).normal(size=(count, context.length)).astype(np.float32)
        )
        self.updates = dict(zip(self.order, values, strict=True))
        contexts = dict(zip(self.order, contexts, strict=False))
        minimums = dict(zip(self.order, minimums, strict=False))
        self.nodes = {
            member: Contributor(
                contexts.get(member, context),
                self.updates[member],
                identity,
                self.members,
                min_threshold=minimums.get(member, 3),
            )
            for member, identity in self.identities.items()
        }
        self.aggregator = Aggregator(context, self.members)
        self.instructions = dict.fromkeys(self.order)  # what an honest coordinator would send next
        self.sent = {member: [] for member in self.order}
        self.dealers = {}  # whose shares a member was given, where that is not everybody's

    def ask(self, member, instruction=None):
        node = self.nodes[member]
        instruction = instruction or self.instructions[member]
        answer = node.start() if instruction is None else node.respond(carried(instruction))
        self.sent[member].append(carried(answer))
        return carried(answer)

    def close_stage(self, without=()):
        for member in self.order:
            if member in self.aggregator.awaited and member not in without:
                self.aggregator.receive(member, self.ask(member))
        self.instructions = self.aggregator.advance()

    def reach(self, stage):
        """Go on honestly until the contributions of `stage` are next; None runs to the end."""
        while self.aggregator.stage is not stage:
            self.close_stage()
        return self

    def plain_mean(self, members):
        return np.mean([self.updates[member] for member in members], axis=0, dtype=np.float64)
