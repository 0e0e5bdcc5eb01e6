"""Whole commands in processes of their own: start-up, decoding, drawing and writing included."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from lucc_perception.arrays import Array
from lucc_perception.benchmarks.measures import Row, family_megabytes
from lucc_perception.benchmarks.scenes import at_size
from lucc_perception.errors import LuccError
from lucc_perception.geometry.resizing import Size

_STEP_NS = 10**9 // 30
_JPEG = "sensor_msgs/msg/CompressedImage"


def _write_bag(path: Path, images: Sequence[Array], frames: int) -> Path:
    """Record the images at 30 Hz, to and fro so that nothing jumps."""
    store = get_typestore(Stores.ROS2_HUMBLE)
    pictures = [cv2.imencode(".jpg", image)[1].ravel() for image in images]
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as writer:
        connection = writer.add_connection("/camera/compressed", _JPEG, typestore=store)
        for number, data in zip(range(1, frames + 1), itertools.cycle(pictures + pictures[::-1])):
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(number * _STEP_NS, 10**9))
            header = store.types["std_msgs/msg/Header"](stamp, "camera")
            message = store.types[_JPEG](header, "jpeg", data)
            writer.write(connection, number * _STEP_NS, store.serialize_cdr(message, _JPEG))
    return path


def run_command(*arguments: object) -> tuple[float, int]:
    """Return a command's seconds and peak megabytes, with those of its workers."""
    command, peak = [sys.executable, "-m", "lucc_perception.cli", *map(str, arguments)], 0.0
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as process:
        while process.poll() is None:
            peak = max(peak, family_megabytes(process.pid))
            time.sleep(0.02)
        if process.returncode:
            log.seek(0)
            raise LuccError(f"`lucc {arguments[0]}` failed: {log.readlines()[-1:]}")
    return time.perf_counter() - started, round(peak)


def time_command(
    job: str, options: Sequence[str], images: Sequence[Array], sizes: Sequence[Size], frames: int
) -> Iterator[Row]:
    """Time bags of `frames` at each size; at the first also of one frame, and ten times as many."""
    cases = [(sizes[0], 1), *((size, frames) for size in sizes), (sizes[0], 10 * frames)]
    starting = 0.0
    for number, (size, count) in enumerate(cases):
        with tempfile.TemporaryDirectory() as folder:
            bag = _write_bag(Path(folder, "in"), at_size(images, size), count)
            command = (job, bag, "--out", Path(folder, "out"), *options)
            if not number:
                run_command(*command)  # builds the engines, if need be
            seconds, peak = run_command(*command)
            row = {"command": job, "size": size, "frames": count, "seconds": round(seconds, 2)}
            row |= {"frames_per_s": round(count / seconds, 2), "peak_mb": peak}
            if not number:
                starting = seconds
            elif seconds > starting:
                row["frames_per_s_once_started"] = round((count - 1) / (seconds - starting), 2)
            if count <= frames:
                plain, plain_peak = run_command(*command, "--backend", "torch")
                row |= {"eager_seconds": round(plain, 2), "eager_peak_mb": plain_peak}
                row["speed_up"] = round(plain / seconds, 2)
        yield row
