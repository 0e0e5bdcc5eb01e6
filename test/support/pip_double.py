"""Stands in for pip in tests of the set-up script: it logs each call and makes empty modules."""

import os
import re
import signal
import sys
import sysconfig
from pathlib import Path

SITE = Path(sysconfig.get_path("purelib"))
MODULES = {
    "faiss-cpu": ("faiss.py", ""),
    "faiss-gpu": ("faiss.py", "StandardGpuResources = None"),
    "pycuda": ("pycuda.py", ""),
    "ros-rclpy": ("ros_rclpy-9.dist-info", ""),
    "tensorrt-cu12": ("tensorrt.py", ""),
    "tensorrt-cu13": ("tensorrt.py", ""),
}

line = " ".join([*sys.argv[2:], *(name for name in os.environ if name.startswith("LUCC_SYSTEM"))])
with Path(os.environ["PIP_LOG"]).open("a") as log:
    print(line, file=log)
if (failing := os.environ.get("PIP_FAILS")) and sys.argv[2] == "install" and failing in line:
    if name := os.environ.get("PIP_SIGNAL"):
        os.killpg(0, signal.Signals[name])
    sys.exit(1)
names = [re.split(r"[\[>=]", word)[0] for word in sys.argv[3:]]
if re.search(r"\[(openvino|metrics)\]", line) and "LUCC_SYSTEM_FAISS" not in line:
    names.append("faiss-cpu")
for name in MODULES.keys() & names:
    file, text = MODULES[name]
    (SITE / file).unlink(missing_ok=True)
    if sys.argv[2] == "install":
        (SITE / file).write_text(text)
