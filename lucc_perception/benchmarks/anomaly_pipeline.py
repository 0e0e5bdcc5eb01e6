"""The anomaly pipeline object, from a frame to its mask and regions, beside eager PyTorch."""

import itertools
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace

import numpy as np

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.arrays import Array
from lucc_perception.benchmarks.measures import Row, latencies, milliseconds, runs_for
from lucc_perception.benchmarks.scenes import at_size
from lucc_perception.engines.loading import LoadedModel
from lucc_perception.engines.torch_backend import TorchEngine
from lucc_perception.geometry.resizing import Size

_PAIRS = 3


def _one_frame(pipeline: AnomalyPipeline, image: Array) -> tuple[float, float, float, int]:
    """Return the seconds to the mask, to the regions, and in the engines; and the regions."""
    busy, started = pipeline.loaded.engine.busy_seconds, time.perf_counter()
    result = pipeline.process(image)
    _ = result.mask
    to_mask = time.perf_counter() - started
    regions = len(result.regions)
    return (
        to_mask,
        time.perf_counter() - started,
        pipeline.loaded.engine.busy_seconds - busy,
        regions,
    )


def _eager_twin(ours: AnomalyPipeline) -> AnomalyPipeline:
    """Return the same pipeline on eager PyTorch, in FP16 where there is a GPU."""
    engine = TorchEngine(ours.loaded.model, half=True)
    loaded = LoadedModel(ours.loaded.model, engine, "torch", engine.identity)
    return AnomalyPipeline(replace(ours.settings, profile=ours.profile), loaded=loaded)


def time_anomaly_pipeline(
    settings: AnomalySettings,
    scenes: Mapping[str, Sequence[Array]],
    sizes: Sequence[Size],
    seconds: float,
) -> Iterator[Row]:
    """Yield a row for each scene at each size."""
    with closing(AnomalyPipeline(settings)) as ours, closing(_eager_twin(ours)) as eager:
        for size, (scene, images) in itertools.product(sizes, scenes.items()):
            frames = itertools.cycle(at_size(images, size))
            # The two take turns, so that load hits both. The first pair only warms them up.
            pairs = [
                [_one_frame(one, image)[1] for one in (ours, eager)]
                for image in itertools.islice(frames, 1 + _PAIRS)
            ]
            paired, plain = np.transpose(pairs[1:])
            runs = [_one_frame(ours, next(frames)) for _ in runs_for(seconds)]
            to_mask, whole, inside, regions = np.transpose(runs)
            about = {"profile": ours.profile, "size": size, "scene": scene}
            yield (
                about
                | latencies(whole)
                | {
                    "regions": round(regions.mean()),
                    "to_mask_p50_ms": milliseconds(to_mask),
                    "outside_engines_ms": milliseconds(whole - inside),
                    "frames_per_s": round(1 / whole.mean(), 2),
                    "eager_p50_ms": milliseconds(plain),
                    "speed_up": round(np.median(plain / paired), 2),
                }
            )
