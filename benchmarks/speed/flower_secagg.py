"""A round of Flower's SecAgg+, with all parties in one process."""

from collections import Counter

import numpy as np
from flwr.app import Message
from flwr.client import NumPyClient
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage

from benchmarks.speed.aggregation import check_mean, updates_of
from benchmarks.speed.flower_frame import WEIGHT, federate, masking, node_ids, packed, unpacked
from benchmarks.timing import Stopwatch, Turns


class _Client(NumPyClient):
    def __init__(self, update: np.ndarray) -> None:
        self._update = update

    def fit(self, parameters: list[np.ndarray], config: dict) -> tuple[list[np.ndarray], int, dict]:
        return [self._update], WEIGHT, {}


def rounds(watch: Stopwatch, nodes: int, dropouts: int, parameters: int) -> Turns:
    updates, ids, uploads = updates_of(nodes, parameters), node_ids(nodes), Counter[int]()
    clients = {node: masking(_Client(one), node) for node, one in zip(ids, updates, strict=True)}

    def exchange(messages: list[Message]) -> list[Message]:
        replies = []
        for message in messages:
            node = message.metadata.dst_node_id
            stage = message.content[RECORD_KEY_CONFIGS][Key.STAGE]
            if stage != Stage.COLLECT_MASKED_VECTORS or node not in ids[:dropouts]:
                with watch.paused():  # Transport is timed on neither side.
                    message = unpacked(packed(message))
                replies.append(clients[node](message))
                with watch.paused():
                    uploads[node] += len(packed(replies[-1]))
        return replies

    while True:
        uploads.clear()
        with watch:
            mean = federate(exchange, ids, 1, np.zeros(parameters, np.float32))
        check_mean(mean, updates[dropouts:])
        yield {"upload": max(uploads.values())}
