import pytest

from activeview.perception.cpu_features import get_int8_isa

needs_avx2 = pytest.mark.skipif(get_int8_isa() is None, reason="the processor lacks AVX2")
needs_vnni = pytest.mark.skipif(get_int8_isa() != "vnni", reason="the processor lacks VNNI")
INT8_ISAS = [pytest.param("avx2", marks=needs_avx2), pytest.param("vnni", marks=needs_vnni)]
