"""`reid_node`."""

import logging
import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.clock import Clock, ClockType

from lucc_perception.arrays import Array
from lucc_perception.engines.interface import streams_for
from lucc_perception.errors import LuccError
from lucc_perception.geometry.pose import Pose
from lucc_perception.geometry.resizing import size_of
from lucc_perception.reid.embedder import Appearance
from lucc_perception.reid.pipeline import ReidPipeline
from lucc_perception.reid.search import describe_photo
from lucc_perception.reid.site import Site, SiteCamera
from lucc_perception.reid.vehicle import Vehicle, in_words
from lucc_perception.ros.messages import reid as topics
from lucc_perception.ros.messages.common import detection_boxes, vision_msgs
from lucc_perception.ros.nodes.calibration import Transforms
from lucc_perception.ros.nodes.camera_node import CameraNode
from lucc_perception.ros.nodes.gallery_link import GalleryLink, gallery_diagnostics
from lucc_perception.ros.nodes.job import Answer, Arrival, Job, sight_errors
from lucc_perception.ros.nodes.owned_gallery import OwnedGallery
from lucc_perception.ros.nodes.running import run_node
from lucc_perception.ros.nodes.settings import ReidNodeSettings

logger = logging.getLogger(__name__)

_REPORT_SECONDS = 1.0


class ReidJob(Job[ReidNodeSettings]):
    """Gives each vehicle one identity across all its cameras."""

    outputs = topics.OUTPUTS
    in_metres = topics.IN_METRES
    frames_at_once = 16
    backlog = 8  # at 30 Hz, those that come during a detection and its embeddings
    needs_listeners = False  # a camera that nobody watches still tells the others who has passed

    def __init__(
        self,
        settings: ReidNodeSettings,
        names: Mapping[str, str],
        transforms: Transforms,
        site: Site | None,
        identities: OwnedGallery | GalleryLink,
    ) -> None:
        if settings.detections and vision_msgs is None:
            raise LuccError("the parameter detections needs vision_msgs, which is not installed")
        if len(settings.detections) not in (0, len(settings.cameras)):
            raise LuccError("detections needs one topic for each camera")
        self.companions = [
            (topic, ["vision_msgs/msg/Detection2DArray"]) for topic in settings.detections
        ]
        self._pipeline = ReidPipeline(
            settings,
            not settings.detections,
            site=site,
            names=names,
            identities=identities,
            streams=streams_for(len(settings.cameras)),
        )
        self._identities, self._engines = identities, threading.Lock()  # queries use them too
        self.cameras, self.models = self._pipeline.cameras, self._pipeline.models
        self._site, self._transforms = self._pipeline.site or Site(), transforms
        transforms.listen()

    def is_cheap(self, camera: str, stamp_ns: int) -> bool:
        """Tell whether a frame can do without the detector."""
        return self._pipeline.is_cheap(camera, stamp_ns)

    def start(
        self, settings: ReidNodeSettings, arrivals: Sequence[Arrival], most_costly: int | None
    ) -> Callable[[], list[Answer]]:
        """Run the pipeline to its end, since the next frames depend on what it finds."""
        self._pipeline.settings = settings
        classes = [name.lower() for name in settings.vehicle_classes]
        given = (
            [detection_boxes(one.companion, classes) for one in arrivals]
            if settings.detections
            else None
        )
        poses, origins = zip(*map(self._pose, arrivals), strict=True)
        frames = [one.frame for one in arrivals]
        with self._engines:
            found = self._pipeline.update(frames, given, poses, most_costly)
        answers = [self._answer(*x, settings) for x in zip(arrivals, found, origins, strict=True)]
        return lambda: answers

    def describe(self, photo: Array) -> Appearance:
        """Look at a query's photo, between two batches of frames."""
        with self._engines:
            return describe_photo(photo, self._pipeline.embedder, self._pipeline.detector)

    def _pose(self, one: Arrival) -> tuple[Pose | None, str]:
        """Return where TF has a camera, if it does, and where its pose comes from."""
        if self._site.cameras.get(one.frame.camera, SiteCamera()).pose:
            return None, "from the site file"
        try:
            transform = self._transforms.lookup(self._site.frame, one.header, one.frame.topic)
            at, turn, ground = transform.translation, transform.rotation, one.frame.view.ground
            height = ground.height if ground else at.z  # the ground need not be at the map's z = 0
            place = np.array([at.x, at.y, height])
            return Pose.from_quaternion(place, turn.x, turn.y, turn.z, turn.w), "from TF"
        except LuccError as error:
            return None, f"none, so appearance alone decides: {error}"

    def _answer(
        self, one: Arrival, vehicles: Sequence[Vehicle], pose: str, settings: ReidNodeSettings
    ) -> Answer:
        frame, projection, no_geometry = one.frame, None, None
        sight = self._pipeline.sight[frame.camera]
        try:
            projection = frame.view.projection(size_of(frame.image), settings.max_range)
        except LuccError as error:
            no_geometry = str(error)
        undecided = Counter(one.undecided for one in vehicles if one.undecided)
        dark = undecided["too dark"]
        warnings = [f"vehicles are too dark to identify: {dark}"] if dark else []
        if isinstance(self._identities, OwnedGallery):
            warnings += self._identities.warnings
        return Answer(
            partial(
                topics.reid_messages, one.wanted, one.header, frame.image, vehicles, projection
            ),
            sight_errors(sight.blind, sight.frozen),
            warnings,
            {"vehicles": len(vehicles), "undecided": in_words(undecided), "pose": pose},
            no_geometry,
        )

    def close(self) -> None:
        """Free the pipeline."""
        with self._engines:
            self._pipeline.close()


class ReidNode(CameraNode[ReidNodeSettings]):
    """Holds the gallery, or the link to one, so that it can be closed under a busy job."""

    def __init__(self) -> None:
        super().__init__("reid_node", ReidNodeSettings, self._open)
        self._identities: OwnedGallery | GalleryLink | None = None
        self._link_status = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.create_timer(_REPORT_SECONDS, self._report_link, clock=steady)

    def _open(
        self, settings: ReidNodeSettings, names: Mapping[str, str], transforms: Transforms
    ) -> ReidJob:
        if settings.shared_gallery:
            for name in ("gallery", "answer_queries", "retention_days"):
                if getattr(settings, name):
                    logger.warning(
                        "%s has no effect with shared_gallery; give it to gallery_node", name
                    )
            site = settings.read_site()  # it may well name the cameras of other computers
            site = site and site.renamed(names)
            self._identities = GalleryLink(self, sorted(set(names.values())), settings)
        else:
            site = settings.read_site(names)
            self._identities = OwnedGallery(self, settings, site)
        try:
            job = ReidJob(settings, names, transforms, site, self._identities)
        except BaseException:
            self.close_gallery()
            raise
        if settings.answer_queries and isinstance(self._identities, OwnedGallery):
            self._identities.answer_queries(
                job.describe, lambda: self.parameters.current.match_threshold
            )
        return job

    def _report_link(self) -> None:
        if isinstance(link := self._identities, GalleryLink):
            self._link_status.publish(gallery_diagnostics(self, link.report()))

    def close_gallery(self) -> None:
        """End every track, and close the gallery or the link."""
        identities, self._identities = self._identities, None
        if identities:
            identities.close()

    def release(self) -> None:
        """Stop, and undo the configuration."""
        try:
            super().release()
        finally:
            self.close_gallery()


def main() -> None:
    """Run the node."""
    run_node(ReidNode, save=ReidNode.close_gallery)
