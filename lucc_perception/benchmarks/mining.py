"""`lucc mine` from process start to exit: its speed, and its memory with more recordings."""

import itertools
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.benchmarks.commands import run_command
from lucc_perception.benchmarks.measures import Row
from lucc_perception.benchmarks.scenes import at_size
from lucc_perception.files import run_record
from lucc_perception.geometry.resizing import Size

_RATE, _MORE = 30, 10
_PAN = 3  # pixels a frame, so that no look is saved because the picture stands still


def _record(path: Path, images: Sequence[Array], size: Size, frames: int) -> Path:
    """Write H.264 as dash cameras do: a keyframe a second, and no B-frames."""
    width, height = (side + side % 2 for side in size)
    wide = at_size(images, (width + _PAN * 2 * _RATE, height))
    lefts = [*range(0, _PAN * 2 * _RATE, _PAN), *range(_PAN * 2 * _RATE, 0, -_PAN)]
    views = zip(itertools.cycle(wide + wide[::-1]), itertools.cycle(lefts))
    path.parent.mkdir()
    with av.open(str(path), "w") as file:
        options = {"preset": "superfast", "x264-params": f"keyint={_RATE}:scenecut=0:bframes=0"}
        stream = file.add_stream("h264", _RATE, options)
        stream.codec_context.width, stream.codec_context.height = width, height
        for image, left in itertools.islice(views, frames):
            view = np.ascontiguousarray(image[:, left : left + width])
            file.mux(stream.encode(av.VideoFrame.from_ndarray(view, format="bgr24")))
        file.mux(stream.encode())
    return path


def time_mining(
    options: Sequence[str], images: Sequence[Array], size: Size, seconds: int
) -> Iterator[Row]:
    """Time one recording, ten, and ten with a worker on each core."""
    cores = min(len(os.sched_getaffinity(0)), _MORE)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        brief = _record(folder / "brief" / "0.mp4", images, size, 1)
        run_command("mine", brief, "--out", folder / "out", *options)  # builds the engines
        first = _record(folder / "in" / "0.mp4", images, size, seconds * _RATE)
        for number in range(1, _MORE):
            os.link(first, first.with_stem(str(number)))
        cases = [(first, 1), (first.parent, 1), (first.parent, cores)]
        for number, (inputs, workers) in enumerate(dict.fromkeys(cases)):
            out = folder / f"out{number}"
            taken, peak = run_command("mine", inputs, "--out", out, "--workers", workers, *options)
            record = json.loads(run_record(out, "mine").read_bytes())
            footage = record["recordings"] * seconds
            yield {
                "size": size,
                "workers": workers,
                **{key: record[key] for key in ("recordings", "network_runs", "events")},
                "footage_seconds": footage,
                "seconds": round(taken, 2),
                "times_real_time": round(footage / taken, 2),
                "peak_mb": peak,
            }
