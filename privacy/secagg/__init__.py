"""Secure aggregation (Bonawitz et al., CCS 2017) as two state machines with no sockets or clock."""

from privacy.secagg.aggregator import Aggregate, Aggregator
from privacy.secagg.context import RoundContext
from privacy.secagg.contributor import Contributor
from privacy.secagg.faults import BadContribution, Reason, RoundAborted
from privacy.secagg.fixed_point import STEP
from privacy.secagg.in_memory import aggregate
from privacy.secagg.roster import MAX_MEMBERS, MIN_MEMBERS
from privacy.secagg.stage import Stage

__all__ = [
    "MAX_MEMBERS",
    "MIN_MEMBERS",
    "STEP",
    "Aggregate",
    "Aggregator",
    "BadContribution",
    "Contributor",
    "Reason",
    "RoundAborted",
    "RoundContext",
    "Stage",
    "aggregate",
]
