"""Which reduced precisions the processor supports natively. No choice here depends on timing."""

import os
from typing import Literal

from llvmlite.binding import get_host_cpu_features

Int8Isa = Literal["vnni", "avx2"]

# Values of ONEDNN_MAX_CPU_ISA under which oneDNN does not use the instructions.
_LIMITS_WITHOUT_VNNI = {"SSE41", "AVX", "AVX2", "AVX512_CORE"}
_LIMITS_WITHOUT_BF16 = _LIMITS_WITHOUT_VNNI | {"AVX2_VNNI", "AVX2_VNNI_2", "AVX512_CORE_VNNI"}
# The usual values of NUMBA_CPU_NAME that select AVX2 when NUMBA_CPU_FEATURES is empty.
_CPU_NAMES_WITH_AVX2 = {"x86-64-v3", "haswell", "broadwell", "skylake", "znver2", "znver3"}


def get_int8_isa() -> Int8Isa | None:
    """Return the best instruction set for int8 matrix products, or None if there is none."""
    if _has_feature("avx512vnni", "avxvnni") and _get_onednn_limit() not in _LIMITS_WITHOUT_VNNI:
        return "vnni"
    return "avx2" if _has_feature("avx2") and _can_numba_use_avx2() else None


def has_native_bf16() -> bool:
    """Return whether bf16 matrix products run in hardware. Emulation is slower than fp32."""
    return _has_feature("avx512bf16") and _get_onednn_limit() not in _LIMITS_WITHOUT_BF16


def _has_feature(*names: str) -> bool:
    features = get_host_cpu_features()
    return any(features.get(name) for name in names)


def _get_onednn_limit() -> str:
    return os.environ.get("ONEDNN_MAX_CPU_ISA", os.environ.get("DNNL_MAX_CPU_ISA", "")).upper()


def _can_numba_use_avx2() -> bool:
    """Return False if NUMBA_CPU_NAME, NUMBA_CPU_FEATURES or NUMBA_ENABLE_AVX rules it out."""
    from numba.core.registry import cpu_target

    _, cpu_name, features = cpu_target.target_context.codegen().magic_tuple()
    if features:
        return "+avx2" in features.split(",")
    return cpu_name in _CPU_NAMES_WITH_AVX2
