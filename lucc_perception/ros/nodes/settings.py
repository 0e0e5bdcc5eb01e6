"""The nodes' parameters."""

from dataclasses import dataclass

from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.engines.interface import MOST_STREAMS
from lucc_perception.frames.cameras import CameraSettings
from lucc_perception.reid.settings import DetectorSettings, GallerySettings, ReidSettings
from lucc_perception.settings import Settings, setting


@dataclass(frozen=True)
class NodeSettings(CameraSettings):
    """What every node has."""

    cameras: tuple[str, ...] = setting(
        ("/camera/image_raw",), "Image topics, raw, compressed or video."
    )
    autostart: bool = setting(True, "Configure and activate without a lifecycle manager.")


@dataclass(frozen=True)
class AnomalyNodeSettings(AnomalySettings, NodeSettings):
    """The parameters of `anomaly_node`."""

    streams: int = setting(
        MOST_STREAMS,
        "How many frames run side by side. With 1, a CPU takes fewer frames but each sooner.",
        limits=(1, MOST_STREAMS),
    )


@dataclass(frozen=True)
class SharingSettings(Settings):
    """Who may reach a gallery, and where."""

    answer_queries: bool = setting(
        False, "Answer photos on reid/query, which gives a vehicle's history to anyone who asks."
    )
    gallery_topics: str = setting(
        "/shared_gallery", "What the topics between reid_nodes and their gallery_node start with."
    )


@dataclass(frozen=True)
class GalleryNodeSettings(GallerySettings, DetectorSettings, SharingSettings):
    """The parameters of `gallery_node`."""


@dataclass(frozen=True)
class ReidNodeSettings(ReidSettings, NodeSettings, SharingSettings):
    """The parameters of `reid_node`."""

    detections: tuple[str, ...] = setting(
        (),
        "A Detection2DArray topic for each camera, stamped like its frames; empty to detect here.",
    )
    shared_gallery: bool = setting(False, "Take identities from a gallery_node.")
    gallery_queue_mb: float = setting(
        64.0,
        "MiB of observations that may wait for the gallery_node; beyond that the oldest are lost.",
        limits=(0.1, 16384.0),
    )
    gallery_wait: float = setting(
        0.2,
        "Seconds for which a frame waits for the gallery_node's decision. "
        "Below the round trip, a vehicle gets its identity a frame later.",
        limits=(0.0, 60.0),
    )


NODE_SETTINGS: dict[str, type[Settings]] = {
    "anomaly": AnomalyNodeSettings,
    "reid": ReidNodeSettings,
    "gallery": GalleryNodeSettings,
}
