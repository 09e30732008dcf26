"""Choosing the device, and setting up a process that trains or scores on it."""

import torch

from institution_node.memory import reuse_buffers
from presentation.failure import BadInput


def prepare_device(name: str) -> torch.device:
    """One thread is the fastest for tensors this small, and lets several nodes share a machine."""
    kind, _, index = name.partition(":")
    if name != "cpu":
        if kind != "cuda" or not (name == kind or index.isdecimal()):
            raise BadInput(f"There is no device '{name}'. Give --device cpu, cuda or cuda:N.")
        if int(index or 0) >= torch.cuda.device_count():
            raise BadInput(
                f"torch finds no device '{name}' on this machine. Install a CUDA build of torch, "
                "or give --device cpu."
            )
    torch.set_num_threads(1)
    reuse_buffers()
    return torch.device(name)
