"""This process's place among the training workers. Alone, every call is trivial."""

from typing import Any, TypeVar

import numpy as np
import torch.distributed as dist

Value = TypeVar("Value")


def count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def wait_for_all() -> None:
    if count() > 1:
        dist.barrier()


def gather(value: Value) -> list[Value]:
    """Every worker's value, by rank."""
    if count() == 1:
        return [value]
    values: list[Any] = [None] * count()
    dist.all_gather_object(values, value)
    return values


def my_share(rows: np.ndarray) -> np.ndarray:
    """This worker's run of `rows`. In rank order, the runs make up the whole."""
    return np.array_split(rows, count())[rank()]
