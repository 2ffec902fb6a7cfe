"""What this machine has. It needs no toolkit and never initialises CUDA, so the process can still fork."""

from __future__ import annotations

import ctypes
import os
import sys

from ._release import DROPPED, VARIANTS
from ._rule import Host


def detect(with_gpus: bool) -> Host:
    platform = sys.platform
    if platform == "linux":
        platform += f"-{os.uname().machine}" + ("" if sys.maxsize > 2**32 else " (32-bit Python)")
    features = _cpu_features() if any(row.cpu_features for row in VARIANTS + DROPPED) else []
    driver, gpus = (_nvml() or _nvidia_smi() or (None, [])) if with_gpus else (None, [])
    return Host(platform, _glibc(), features, driver, visible(gpus, os.environ.get("CUDA_VISIBLE_DEVICES")))


def visible(gpus: list[tuple[int | None, str]], setting: str | None) -> list[int | None]:
    """Applies CUDA_VISIBLE_DEVICES as CUDA does: indexes or UUID prefixes, up to the first that names no GPU."""
    if setting is None or setting.startswith("MIG-"):
        return [capability for capability, _ in gpus]
    found = []
    for word in map(str.strip, setting.split(",")):
        named = [
            gpu
            for index, gpu in enumerate(gpus)
            if word == str(index) or (word[:4] == "GPU-" and gpu[1].startswith(word))
        ]
        if not named:
            break
        found.append(named[0][0])
    return found


def _glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
    except (AttributeError, IndexError, OSError, ValueError):
        return None


def _cpu_features() -> list[str]:
    try:
        with open("/proc/cpuinfo", encoding="latin-1") as lines:
            return next(
                (line.partition(":")[2].split() for line in lines if line.startswith(("flags", "Features"))), []
            )
    except OSError:
        return []


def _nvml() -> tuple[str, list[tuple[int | None, str]]] | None:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        if nvml.nvmlInit_v2() != 0:
            return None
        try:
            driver, count = ctypes.create_string_buffer(80), ctypes.c_uint()
            if nvml.nvmlSystemGetDriverVersion(driver, 80) or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)):
                return None
            gpus = [_nvml_gpu(nvml, index) for index in range(count.value)]
            return driver.value.decode("latin-1"), [gpu for gpu in gpus if gpu]
        finally:
            getattr(nvml, "nvmlShutdown", int)()
    except (AttributeError, OSError):
        return None


def _nvml_gpu(nvml: ctypes.CDLL, index: int) -> tuple[int | None, str] | None:
    device, major, minor, uuid = ctypes.c_void_p(), ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(96)
    if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)) != 0:
        return None
    if hasattr(nvml, "nvmlDeviceGetCudaComputeCapability"):
        nvml.nvmlDeviceGetCudaComputeCapability(device, ctypes.byref(major), ctypes.byref(minor))
    if hasattr(nvml, "nvmlDeviceGetUUID"):
        nvml.nvmlDeviceGetUUID(device, uuid, 96)
    return major.value * 10 + minor.value or None, uuid.value.decode("latin-1")


def _nvidia_smi() -> tuple[str, list[tuple[int | None, str]]] | None:
    if not any(os.access(os.path.join(folder, "nvidia-smi"), os.X_OK) for folder in os.get_exec_path()):
        return None
    import subprocess

    # Drivers before 510 reject compute_cap.
    for fields in ("driver_version,compute_cap,uuid", "driver_version,name,uuid"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            table = subprocess.run(command, capture_output=True, check=True, encoding="latin-1", timeout=30).stdout
        except (OSError, subprocess.SubprocessError):
            continue
        rows = [[cell.strip() for cell in f"{line},,".split(",")] for line in table.splitlines() if line.strip()]
        if rows and rows[0][0][:1].isdigit():
            digits = [(row[1].replace(".", ""), row[2]) for row in rows]
            return rows[0][0], [(int(number) if number.isdigit() else None, uuid) for number, uuid in digits]
    return None
