"""Which of torchrun's processes this is. Without torchrun it is the only one, rank 0 of 1."""

import os


def rank() -> int:
    """This process's number among all processes on all machines."""
    return int(os.environ.get("RANK", 0))


def size() -> int:
    """The number of processes on all machines."""
    return int(os.environ.get("WORLD_SIZE", 1))


def local_rank() -> int:
    """This process's number on its own machine, which is also its GPU's."""
    return int(os.environ.get("LOCAL_RANK", 0))


def local_size() -> int:
    """The number of processes on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))
