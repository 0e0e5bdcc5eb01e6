"""`anomaly_node`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.anomaly.result import AnomalyResult
from lucc_perception.engines.interface import streams_for
from lucc_perception.ros.messages import anomaly as topics
from lucc_perception.ros.nodes.calibration import Transforms
from lucc_perception.ros.nodes.camera_node import CameraNode
from lucc_perception.ros.nodes.job import Answer, Arrival, Job, sight_errors
from lucc_perception.ros.nodes.running import run_node
from lucc_perception.ros.nodes.settings import AnomalyNodeSettings


class AnomalyJob(Job[AnomalyNodeSettings]):
    """Publishes the obstacles and the free road in each camera's frames."""

    outputs = topics.OUTPUTS
    in_metres = topics.IN_METRES

    def __init__(
        self, settings: AnomalyNodeSettings, names: Mapping[str, str], _: Transforms
    ) -> None:
        cameras, streams = len(settings.cameras), streams_for(settings.streams)
        self._pipeline = AnomalyPipeline(settings, names, cameras, streams=streams)
        self.cameras, self.models = self._pipeline.cameras, [self._pipeline.loaded]

    @property
    def backend(self) -> str:
        """Say what runs the networks, and at which profile."""
        return f"{super().backend}, {self._pipeline.profile}"

    def start(
        self, settings: AnomalyNodeSettings, arrivals: Sequence[Arrival], _: int | None
    ) -> Callable[[], list[Answer]]:
        """Start the networks."""
        self._pipeline.settings = settings
        finish = self._pipeline.start(
            [one.frame for one in arrivals],
            topics.extra_maps({output for one in arrivals for output in one.wanted}),
        )
        return lambda: list(map(_answer, arrivals, finish()))

    def close(self) -> None:
        """Free the pipeline."""
        self._pipeline.close()


def _answer(one: Arrival, result: AnomalyResult) -> Answer:
    errors, warnings = sight_errors(result.blind, result.frozen), []
    values: dict[str, object] = {
        "unseen_road": f"{result.unseen_share:.2f}",
        "smallest_obstacle_px": result.smallest_obstacle,
    }
    if one.frame.smeared:
        warnings.append("a video packet was lost, so no road is free until the next keyframe")
    elif result.lost_geometry:
        warnings.append(f"little or no road is free: {result.no_geometry}")
    elif result.is_mostly_unseen and not errors:
        warnings.append(
            f"{result.unseen_share:.0%} of the road is unseen: dirt, darkness, glare, fog, "
            "a damaged picture, or too few pixels"
        )
    if result.ground and result.blind_range is not None:
        values["raytrace_min_range"] = needed = math.ceil(10 * result.blind_range) / 10
        if result.ground.rays_are_held_back and "anomaly/clear_road" in one.wanted:
            warnings.append(
                f"the blind strip reaches {needed} m, so clearing rays are held back; set "
                "raytrace_min_range to that, here and in Nav2"
            )
    messages = partial(topics.anomaly_messages, one.wanted, one.header, one.frame.image)
    return Answer(
        partial(messages, result),
        errors,
        warnings,
        values,
        result.no_geometry,
        if_stale=partial(messages, replace(result, stale=True)),
    )


def main() -> None:
    """Run the node."""
    run_node(lambda: CameraNode("anomaly_node", AnomalyNodeSettings, AnomalyJob))
