"""A round of our secure aggregation, with all parties in one process."""

from collections import Counter
from unittest.mock import patch

from benchmarks.speed.aggregation import check_mean, updates_of
from benchmarks.timing import Stopwatch, Turns
from flpadpm_proto.federation_pb2 import FromNode, Plan
from flpadpm_proto.secagg_pb2 import Contribution
from privacy.secagg import Aggregator, RoundContext, Stage, aggregate
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity


def rounds(watch: Stopwatch, nodes: int, dropouts: int, parameters: int) -> Turns:
    updates = updates_of(nodes, parameters)
    members = [Identity.generate(f"node-{number}", Role.MEMBER) for number in range(nodes)]
    uploads, receive = Counter[bytes](), Aggregator.receive

    def metered(aggregator: Aggregator, sender: bytes, contribution: Contribution) -> None:
        with watch.paused():
            uploads[sender] += FromNode(contribution=contribution).ByteSize()
        receive(aggregator, sender, contribution)

    while True:
        uploads.clear()
        with patch.object(Aggregator, "receive", metered), watch:
            result = aggregate(
                RoundContext.of("benchmark", 1, 1, Plan(), updates[0]),
                dict(zip(members, updates, strict=True)),
                dropouts=dict.fromkeys(members[:dropouts], Stage.MASKED),
            )
        check_mean(result.mean, updates[dropouts:])
        yield {"upload": max(uploads.values())}
