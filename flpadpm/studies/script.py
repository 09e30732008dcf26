"""A plan in the form of a PySyft job's script. The script is parsed, and never run."""

from google.protobuf import json_format

from flpadpm.studies.untrusted import Unusable
from flpadpm_proto.federation_pb2 import Plan
from institution_node.policy import Policy, Refusal
from institution_node.state.approvals import plan_json

_OPENING = "#!/bin/sh\n# flpadpm study request, version 1. Review it with: flpadpm study list\n# "
_ENDING = "\nexit 1\n"


def script_of(plan: Plan) -> str:
    return _OPENING + plan_json(plan) + _ENDING


def plan_in(script: str) -> Plan:
    """Raise `Unusable` unless the script holds a plan that a node could join, and no more."""
    try:
        plan = json_format.Parse(script.removeprefix(_OPENING).removesuffix(_ENDING), Plan())
        Policy().check(plan)
    except (json_format.ParseError, Refusal):
        raise Unusable("it is not a plan that this release of flpadpm accepts") from None
    if script != script_of(plan):
        raise Unusable("it is not as flpadpm study request writes it")
    return plan
