"""A whole attempt in one process, for simulations and benchmarks."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from privacy.secagg.aggregator import Aggregate, Aggregator
from privacy.secagg.context import RoundContext
from privacy.secagg.contributor import Contributor
from privacy.secagg.stage import Stage
from privacy.trust.identity import Identity


def aggregate(
    context: RoundContext,
    updates: Mapping[Identity, NDArray[np.floating[Any]]],
    *,
    dropouts: Mapping[Identity, Stage] = MappingProxyType({}),
) -> Aggregate:
    """The mean of `updates` by the real protocol. A dropout is silent from its stage onwards."""
    members = {party.certificate.fingerprint: party.certificate for party in updates}
    leaving = {party.certificate.fingerprint: stage for party, stage in dropouts.items()}
    aggregator = Aggregator(context, members)
    nodes = {
        party.certificate.fingerprint: Contributor(context, update, party, members)
        for party, update in updates.items()
    }
    for member, node in nodes.items():
        if leaving.get(member) is not Stage.KEYS:
            aggregator.receive(member, node.start())
    while aggregator.result is None:
        for member, instruction in aggregator.advance().items():
            if leaving.get(member) is not aggregator.stage:
                aggregator.receive(member, nodes[member].respond(instruction))
    return aggregator.result
