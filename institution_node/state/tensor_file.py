"""Named tensors with a typed description, in one versioned safetensors file."""

from pathlib import Path
from typing import TypeVar

import safetensors
import safetensors.numpy
from pydantic import BaseModel, ValidationError
from torch import Tensor

from presentation.failure import Failure, check_version
from presentation.files import replacing

_VERSION = 1

Description = TypeVar("Description", bound=BaseModel)


def save_tensors(path: Path, description: BaseModel, tensors: dict[str, Tensor]) -> None:
    metadata = {"format_version": str(_VERSION), "description": description.model_dump_json()}
    arrays = {name: tensor.contiguous().numpy(force=True) for name, tensor in tensors.items()}
    with replacing(path) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


def load_tensors(path: Path, kind: type[Description]) -> tuple[Description, dict[str, Tensor]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            check_version(path, int(metadata["format_version"]), _VERSION)
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
        return kind.model_validate_json(metadata["description"]), tensors
    except (safetensors.SafetensorError, ValidationError, KeyError, ValueError):
        raise Failure(
            f"{path} is damaged. Restore it from a backup, or remove it and take part in a run."
        ) from None
