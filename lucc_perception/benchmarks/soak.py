"""Whether memory and frame age stay flat under long overload. scripts/soak runs it."""

import json
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from sensor_msgs.msg import Image

from lucc_perception.benchmarks.measures import megabytes
from lucc_perception.benchmarks.traffic import Receipt, Traffic, camera_topics
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.sources import open_sources
from lucc_perception.ros.messages.common import header_of, image_message
from lucc_perception.ros.replay.local_nodes import running_node, stay_on_loopback
from lucc_perception.ros.replay.player import open_player

CAMERAS = camera_topics(4)
RATE = 10
REPEATS = 10  # slow motion, so that tracks form and fill the gallery even on a slow machine


def feed(
    traffic: Traffic, sample: Path, minutes: float, processes: dict[str, int]
) -> dict[str, list[float]]:
    """Publish the sample over and over, and return each node's memory once a second."""
    sources = open_sources(sorted(sample.glob("*.mp4")))
    clips = [
        [image_message(f.image, header_of(0, "")) for f in s if isinstance(f, Frame)]
        for s in sources
    ]

    def frame_at(camera: int, tick: int) -> tuple[Image, int]:
        clip = clips[camera % len(clips)]
        position = tick // REPEATS % len(clip)
        return clip[position], (position + 1) * 10**9 // RATE

    memory = defaultdict(list)
    for tick in traffic.flood(frame_at, RATE, 60 * minutes):
        for job, process in processes.items() if tick % RATE == 0 else ():
            memory[job].append(megabytes(process))
    return memory


def judge(job: str, memory: list[float], answers: list[Receipt]) -> bool:
    """Compare the second fifth of the run, when all is warm, with the last."""
    ages = {camera: [one.age for one in answers if one.topic == camera] for camera in CAMERAS}
    early_memory, late_memory = (float(part.max()) for part in np.array_split(memory, 5)[1::3])
    fifths = [np.array_split(ages[camera] or [np.inf] * 5, 5)[1::3] for camera in CAMERAS]
    early_age, late_age = (
        float(np.median(np.concatenate(parts))) for parts in zip(*fifths, strict=True)
    )
    served = [len(ages[camera]) for camera in CAMERAS]
    passed = (
        late_memory < 1.05 * early_memory
        and late_age < 2 * early_age
        and min(served) > 0.9 * max(served)
    )
    summary = {
        "memory_mb": [round(early_memory), round(late_memory)],
        "median_age_s": [round(early_age, 2), round(late_age, 2)],
        "worst_age_s": round(max((one.age for one in answers), default=np.inf), 2),
    }
    print(json.dumps({"node": job, "passed": passed, "frames": served} | summary))
    return passed


def main(sample: Path, minutes: float) -> int:
    """Return the exit status."""
    stay_on_loopback()
    with (
        open_player() as player,
        running_node(player, "anomaly", CAMERAS) as anomaly,
        running_node(player, "reid", CAMERAS) as reid,
    ):
        traffic = Traffic(player, CAMERAS)
        memory = feed(traffic, sample, minutes, {"anomaly": anomaly, "reid": reid})
    verdicts = [judge(job, held, traffic.answers[job]) for job, held in memory.items()]
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), float(sys.argv[2])))
