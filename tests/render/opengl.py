"""Detects an EGL driver without pyrender or PyOpenGL, so that their errors fail the tests."""

import ctypes
import subprocess
import sys
from ctypes.util import find_library
from functools import cache

import pytest


def count_egl_devices():
    library_name = find_library("EGL")
    if library_name is None:
        return 0
    get_proc_address = ctypes.CDLL(library_name).eglGetProcAddress
    get_proc_address.restype = ctypes.c_void_p
    address = get_proc_address(b"eglQueryDevicesEXT")
    if address is None:
        return 0
    signature = ctypes.CFUNCTYPE(ctypes.c_uint, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    device_count = ctypes.c_int(0)
    signature(address)(0, None, ctypes.byref(device_count))
    return device_count.value


@cache
def has_egl_device():
    # In a subprocess, because triton crashes if it is imported after Mesa is loaded.
    return int(subprocess.check_output([sys.executable, "-P", __file__])) > 0


def skip_without_opengl():
    if not has_egl_device():
        pytest.skip("no EGL driver is installed")


if __name__ == "__main__":
    print(count_egl_devices())
