import numpy as np
import pytest
import torch

from activeview.cli import evaluate, main


def raise_cuda_error():
    raise torch.OutOfMemoryError("CUDA out of memory.\nTried to allocate 2.00 GiB")


@pytest.mark.parametrize(
    "allocate",
    [
        lambda: bytearray(1 << 60),
        lambda: np.empty(1 << 60, np.uint8),
        lambda: torch.empty(1 << 60, dtype=torch.uint8),
        raise_cuda_error,
    ],
)
def test_main_failed_allocation_exits_with_one_line(monkeypatch, allocate):
    monkeypatch.setattr(evaluate, "run", lambda options: allocate())
    with pytest.raises(SystemExit, match=r"\Aactiveview evaluate: out of memory \(.+\): free.*\Z"):
        main(["evaluate"])


def test_main_other_runtime_error_propagates(monkeypatch):
    monkeypatch.setattr(evaluate, "run", lambda options: torch.ones(2) + torch.ones(3))
    with pytest.raises(RuntimeError, match="size of tensor"):
        main(["evaluate"])
