"""The federation on Flower: this process is the server, and each institution has one of its own.

python -m benchmarks.speed.flower_federation ROUNDS FOLDER...
"""

import multiprocessing
import sys
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, Message, MessageType, RecordDict
from flwr.client import NumPyClient

from benchmarks.speed.flower_frame import WEIGHT, federate, masking, node_ids, packed, unpacked
from institution_node.memory import reuse_buffers
from presentation.imports import lasting_imports

_CLIPPING = "ew"  # the quickest of Opacus's modes with these sizes and so few courses


class _Client(NumPyClient):
    def __init__(self, folder: Path, rounds: int) -> None:
        with lasting_imports():  # The server has no need of torch.
            from benchmarks.speed.stock_node import StockNode

        self.node, self.rounds_trained = StockNode(folder, rounds, _CLIPPING), 0

    def get_parameters(self, config: dict) -> list[np.ndarray]:
        return [self.node.shared()]

    def fit(self, parameters: list[np.ndarray], config: dict) -> tuple[list[np.ndarray], int, dict]:
        self.rounds_trained += 1
        return [self.node.train(parameters[0], config["round"])], WEIGHT, {}


def _institution(server: Connection, node: int, folder: Path, rounds: int) -> None:
    reuse_buffers()
    client = _Client(folder, rounds)
    answer = masking(client, node)
    while (message := unpacked(server.recv_bytes())).metadata.message_type != MessageType.QUERY:
        server.send_bytes(packed(answer(message)))
    if client.rounds_trained != rounds:
        raise SystemExit(f"{folder.name} trained in {client.rounds_trained} of {rounds} rounds.")
    client.node.finish(*message.content["final"].to_numpy_ndarrays())


def main(rounds: int, folders: list[Path]) -> None:
    reuse_buffers()
    # Institutions share no memory, so each process makes its own imports, as ours do.
    spawn, links, processes = multiprocessing.get_context("spawn"), {}, []
    for node, folder in zip(node_ids(len(folders)), folders, strict=True):
        links[node], far_end = spawn.Pipe()
        arguments = far_end, node, folder, rounds
        processes.append(spawn.Process(target=_institution, args=arguments, daemon=True))
        processes[-1].start()
        far_end.close()

    def exchange(messages: list[Message]) -> list[Message]:
        asked = [links[message.metadata.dst_node_id] for message in messages]
        for link, message in zip(asked, messages, strict=True):
            link.send_bytes(packed(message))
        return [unpacked(link.recv_bytes()) for link in asked]

    final = RecordDict({"final": ArrayRecord([federate(exchange, links.keys(), rounds)])})
    for node, link in links.items():
        link.send_bytes(packed(Message(final, node, MessageType.QUERY)))
    for process in processes:
        process.join()
    sys.exit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main(int(sys.argv[1]), [Path(folder) for folder in sys.argv[2:]])
