"""`anomaly_node`."""

from collections import defaultdict
from collections.abc import Sequence

from lucc_perception.anomaly.confirmation import Confirmer
from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.frames.encodings import stamp_of
from lucc_perception.nodes import anomaly_messages as topics
from lucc_perception.nodes.camera_node import Arrival, CameraNode
from lucc_perception.nodes.running import run_node
from lucc_perception.nodes.settings import AnomalyNodeSettings


class AnomalyNode(CameraNode[AnomalyNodeSettings]):
    """Publishes what is unknown in each camera's frames."""

    outputs = topics.OUTPUTS
    in_metres = topics.IN_METRES

    def __init__(self) -> None:
        super().__init__("anomaly_node", AnomalyNodeSettings)

    def open_pipeline(self) -> str:
        """Load the pipeline, and return the name of its back end."""
        settings = self.parameters.current
        self._pipeline = AnomalyPipeline(settings, len(settings.cameras))
        self._confirmers: dict[str, Confirmer] = defaultdict(Confirmer)
        return f"{self._pipeline.loaded.identity}, {self._pipeline.profile}"

    def process(self, arrivals: Sequence[Arrival]) -> None:
        """Run the pipeline and publish."""
        settings = self._pipeline.settings = self.parameters.current
        for one in arrivals:
            result, confirmed = (
                self._pipeline.process(one.image, topics.engine_outputs(one.wanted)),
                [],
            )
            if set(one.wanted) & set(topics.CONFIRMED):
                confirmer = self._confirmers[one.camera.name]
                confirmed = confirmer.update(
                    result.regions, stamp_of(one.message), settings.confirm_frames
                )
            one.publish(
                topics.anomaly_messages(
                    one.wanted, one.message.header, one.image, result, confirmed, one.calibration
                )
            )

    def close_pipeline(self) -> None:
        """Free the pipeline."""
        self._pipeline.close()
        del self._pipeline


def main() -> None:
    """Run the node."""
    run_node(AnomalyNode)
