"""Asking NVIDIA's driver, which is quicker and safer than importing a library that would."""

import ctypes

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*


def _driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return driver if driver.cuInit(0) == 0 else None


def has_nvidia_gpu() -> bool:
    """Tell whether there is a driver, and a GPU that this process may use."""
    return _driver() is not None


def count_nvidia_gpus() -> int:
    """Return how many this process may use."""
    count = ctypes.c_int(0)
    if driver := _driver():
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def compute_capability() -> tuple[int, int]:
    """Return that of the first GPU, or zeros without one."""
    device, major, minor = (ctypes.c_int(0) for _ in range(3))
    if driver := _driver():
        driver.cuDeviceGet(ctypes.byref(device), 0)
        for value, attribute in ((major, _MAJOR), (minor, _MINOR)):
            driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, device)
    return major.value, minor.value
