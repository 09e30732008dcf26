"""Choosing the device, and setting up a process that trains or scores on it."""

import ctypes
import platform

import torch

from presentation.failure import BadInput

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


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
    if platform.libc_ver()[0] == "glibc":
        # glibc hands each step's buffers back to the kernel, and faulting them in again
        # takes a third of the step's time.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
    return torch.device(name)
