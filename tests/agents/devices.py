import pytest
import torch

CPU = torch.device("cpu")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = [CPU, pytest.param(torch.device("cuda", 0), marks=needs_gpu)]
