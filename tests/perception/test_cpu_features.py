import os
import subprocess
import sys

import pytest
import torch

from activeview.perception import cpu_features
from activeview.perception.tower import select_float_precision
from tests.perception.instruction_sets import needs_avx2


@pytest.mark.parametrize(
    ("features", "onednn_limit", "expected_isa", "expected_precision"),
    [
        ("sse4.2 avx", "", None, "fp32"),
        ("neon bf16", "", None, "fp32"),
        ("avx2", "", "avx2", "fp32"),
        ("avx2 avx512f", "", "avx2", "fp32"),
        ("avx2 avxvnni", "", "vnni", "fp32"),
        ("avx2 avx512vnni", "", "vnni", "fp32"),
        ("avx2 avx512vnni avx512bf16", "", "vnni", "bf16"),
        ("avx2 avx512vnni avx512bf16", "avx512_core_vnni", "vnni", "fp32"),
        ("avx2 avx512vnni avx512bf16", "AVX2", "avx2", "fp32"),
    ],
)
def test_precision_follows_processor_features(
    monkeypatch, features, onednn_limit, expected_isa, expected_precision
):
    flags = {"avx512bf16": False} | dict.fromkeys(features.split(), True)
    monkeypatch.setattr(cpu_features, "get_host_cpu_features", lambda: flags)
    monkeypatch.setattr(cpu_features, "_can_numba_use_avx2", lambda: True)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", onednn_limit)
    assert cpu_features.get_int8_isa() == expected_isa
    assert select_float_precision(torch.device("cpu")) == expected_precision


@needs_avx2
@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"NUMBA_CPU_NAME": "generic"}, "None"),
        ({"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}, "avx2"),
    ],
)
def test_get_int8_isa_follows_numba_target(variables, expected):
    code = "from activeview.perception.cpu_features import get_int8_isa; print(get_int8_isa())"
    environment = os.environ | variables | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    actual = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert actual.strip() == expected
