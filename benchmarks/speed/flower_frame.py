"""Flower's own SecAgg+ workflow and client mod, joined by the leanest transport that they allow.

A deployed SuperLink adds polling and TLS, and a SuperNode starts a process for each message.
None of that is here, which favours Flower. This module runs in Flower's environment.
"""

import logging
from collections.abc import Callable, Collection, Iterable
from typing import NoReturn

import numpy as np
from flwr.app import Context, Message, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as WireMessage
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow
from flwr.server.workflow.constant import MAIN_PARAMS_RECORD
from flwr.serverapp import Grid
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

WEIGHT = 1000  # of every client, so that the mean is unweighted

Exchange = Callable[[list[Message]], list[Message]]

_RUN = _SERVER = 1
TaskIdentity.run_id, TaskIdentity.node_id, TaskIdentity.task_id = _RUN, _SERVER, 1
logging.getLogger("flwr").setLevel(logging.ERROR)


def node_ids(count: int) -> range:
    return range(_SERVER + 1, _SERVER + 1 + count)


def packed(message: Message) -> bytes:
    return message_to_proto(message).SerializeToString()


def unpacked(data: bytes) -> Message:
    return message_from_proto(WireMessage.FromString(data))


def masking(client: NumPyClient, node: int) -> Callable[[Message], Message]:
    """A client's answer to each message."""
    app = ClientApp(client_fn=lambda context: client.to_client(), mods=[secaggplus_mod])
    context = Context(_RUN, node, {}, RecordDict(), {})
    return lambda message: app(message, context)


def federate(
    exchange: Exchange, nodes: Collection[int], rounds: int, start: np.ndarray | None = None
) -> np.ndarray:
    """The parameters after so many rounds. With no `start`, Flower asks a client for one."""
    strategy = FedAvg(
        fraction_evaluate=0,
        min_available_clients=len(nodes),
        initial_parameters=None if start is None else ndarrays_to_parameters([start]),
        on_fit_config_fn=lambda number: {"round": number},
    )
    context = LegacyContext(
        Context(_RUN, _SERVER, {}, RecordDict(), {}), ServerConfig(rounds), strategy
    )
    # Every pair masks, as with us. A bare majority is quicker for Flower than our two thirds.
    secure = SecAggPlusWorkflow(len(nodes), len(nodes) // 2 + 1, max_weight=WEIGHT)
    DefaultWorkflow(fit_workflow=secure)(_DirectGrid(exchange, nodes), context)
    [parameters] = context.state.array_records[MAIN_PARAMS_RECORD].to_numpy_ndarrays()
    return parameters


class _DirectGrid(Grid):
    run = Run.create_empty(_RUN)

    def __init__(self, exchange: Exchange, nodes: Collection[int]) -> None:
        self._exchange, self._nodes = exchange, nodes

    def get_node_ids(self) -> Iterable[int]:
        return self._nodes

    def send_and_receive(self, messages: Iterable[Message], **_: object) -> list[Message]:
        return self._exchange(list(messages))

    def _not_needed(self, *_: object) -> NoReturn:
        raise NotImplementedError

    set_run = create_message = push_messages = pull_messages = _not_needed
