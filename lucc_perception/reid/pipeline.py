"""The re-identification pipeline, which the node and the command both run."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from lucc_perception.arrays import Array
from lucc_perception.errors import LuccError
from lucc_perception.frames.cameras import Cameras
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.health import SightWatch
from lucc_perception.geometry.pose import Pose
from lucc_perception.geometry.resizing import size_of
from lucc_perception.geometry.turning import turn_boxes, turn_image, turned_size
from lucc_perception.reid.embedder import Embedder
from lucc_perception.reid.gallery.records import Records
from lucc_perception.reid.identities import Identities, LocalIdentities
from lucc_perception.reid.observation import Answer, Assignment, Observation
from lucc_perception.reid.settings import ReidSettings
from lucc_perception.reid.similarity_scale import SimilarityScale
from lucc_perception.reid.site import Site, SiteCamera
from lucc_perception.reid.tracking.detection import VehicleDetector, tidy
from lucc_perception.reid.tracking.lookout import Lookout, Need
from lucc_perception.reid.tracking.tracker import CameraTracker, Locator
from lucc_perception.reid.vehicle import Vehicle

logger = logging.getLogger(__name__)


class ReidPipeline:
    """Frames of any cameras in, identified vehicles out.

    Args:
        settings: By default, the defaults.
        own_detector: Without it, `update` must be given detections.
        keep_crops: Hold all crops even when the gallery has no file, for a report.
        on_answer: Hears of every assignment and merge, also after a track's last frame.
        site: In place of the file that the settings name.
        names: What the settings and the site may call each camera -> its `Frame.camera`.
        identities: In place of the settings' own gallery. The pipeline starts and closes it.
        streams: On a CPU, how many frames or crops to run side by side, each on its share of
            the cores. More than one pays where many cameras keep them busy.

    Attributes:
        sight: By camera, whether its latest frame was blind or frozen, and how many have been.

    """

    def __init__(
        self,
        settings: ReidSettings | None = None,
        own_detector: bool = True,
        keep_crops: bool = False,
        on_answer: Callable[[Answer], None] = lambda _: None,
        site: Site | None = None,
        names: Mapping[str, str] | None = None,
        identities: Identities | None = None,
        streams: int = 1,
    ) -> None:
        self.settings = settings = settings or ReidSettings()
        self.site, self.cameras = site or settings.read_site(names), Cameras(settings, names)
        self._scale = SimilarityScale.load(settings.store)
        with ExitStack() as stack:
            self._identities = identities or LocalIdentities(settings, self.site, keep_crops)
            stack.callback(self._identities.close)
            # The largest first, since loading briefly takes twice an engine's memory.
            self.detector = (
                stack.enter_context(closing(VehicleDetector(settings, streams)))
                if own_detector
                else None
            )
            self.embedder = stack.enter_context(closing(Embedder(settings, streams=streams)))
            self._identities.start(self.embedder)
            self._resources = stack.pop_all()
        self.models = [one.loaded for one in (self.embedder, self.detector) if one]
        self.sight: dict[str, SightWatch] = defaultdict(SightWatch)
        self._on_answer, self._track_numbers = on_answer, itertools.count(1)
        self._trackers: dict[str, CameraTracker] = {}
        self._unplaced: set[str] = set()
        self._lookouts: dict[str, Lookout] = defaultdict(Lookout)

    @property
    def records(self) -> Records:
        """Return what the pipeline's own gallery holds."""
        if not isinstance(self._identities, LocalIdentities):
            raise LuccError("this pipeline has no gallery of its own")
        return self._identities.gallery

    def update(
        self,
        frames: Sequence[Frame],
        detections: Sequence[Array] | None = None,
        poses: Sequence[Pose | None] | None = None,
        most_detected: int | None = None,
    ) -> list[tuple[Vehicle, ...]]:
        """Take at most one frame of each camera. Identities are stored before they are returned.

        `detections` gives N x (left, top, right, bottom, score) for each frame, and may add a
        column with each box's index in `vehicle_classes`. `poses` are for the cameras that have
        none in the site. A live caller that is behind may have the detector see only the
        `most_detected` frames that need it most, and any whose boxes cannot be carried along.
        """
        for frame in frames:
            self.sight[frame.camera].check(frame)
        sizes = [size_of(frame.image) for frame in frames]
        views = list(map(self.cameras.of, frames))
        frames = [
            replace(frame, image=turn_image(frame.image, view.turns), view=view)
            for frame, view in zip(frames, views, strict=True)
        ]
        if detections is None:
            found = self._find(frames, most_detected)
        else:
            found = [
                (tidy(turn_boxes(given, size, one.view.turns), one.image), True)
                for one, size, given in zip(frames, sizes, detections, strict=True)
            ]
        trackers = [self._tracker(frame.camera) for frame in frames]
        crops = [
            crop
            for tracker, frame, boxes in zip(trackers, frames, found, strict=True)
            for crop in tracker.follow(frame, *boxes)
        ]
        appearances = iter(self.embedder.embed(crops))
        locators = map(self._locator, frames, poses or itertools.repeat(None))
        self._ask([one.observe(appearances, x) for one, x in zip(trackers, locators, strict=True)])
        return [
            tuple(
                x.turned(size_of(frame.image), -frame.view.turns) for x in self._vehicles(tracker)
            )
            for tracker, frame in zip(trackers, frames, strict=True)
        ]

    def is_cheap(self, camera: str, stamp_ns: int) -> bool:
        """Tell whether a frame can probably do without the detector, when the caller is behind."""
        spared = self.settings.detect_interval and self._lookouts[camera].can_spare_detector(
            stamp_ns
        )
        return bool(spared or self.detector is None)

    def _vehicles(self, tracker: CameraTracker) -> Sequence[Vehicle]:
        if self._identities.is_reachable:
            return tracker.vehicles()
        return [
            replace(one, undecided="gallery unreachable")
            if one.undecided == "no clear match"
            else one
            for one in tracker.vehicles()
        ]

    def reset(self) -> None:
        """End every track, which decides those that can be decided. The gallery stays."""
        farewells = [Observation(camera, 0) for camera in self._trackers]
        self._trackers, self._lookouts = {}, defaultdict(Lookout)
        if farewells:
            self._ask(farewells)

    def finish_retention(self) -> None:
        """Erase all that is due from its own gallery, waiting for the clock if that is in doubt."""
        if isinstance(self._identities, LocalIdentities):
            self._identities.service.finish_retention()

    def close(self) -> None:
        """End every track, and free the engines and the gallery."""
        with self._resources:
            self.reset()

    def _ask(self, observations: Sequence[Observation]) -> None:
        try:
            answers = self._identities.observe(observations, self.settings.match_threshold)
        except BaseException:
            self._trackers.clear()  # the service has forgotten their tracks
            raise
        for answer in answers:
            if isinstance(answer, Assignment) and answer.camera in self._trackers:
                self._trackers[answer.camera].accept(answer)
            self._on_answer(answer)

    def _locator(self, frame: Frame, pose: Pose | None) -> Locator | None:
        known = (self.site or Site()).cameras.get(frame.camera, SiteCamera())
        pose, lens, turns = known.pose or pose, known.lens or frame.view.lens, frame.view.turns
        size = turned_size(size_of(frame.image), turns)
        try:
            if pose and lens:
                lens.check_fits(size)
                return partial(pose.locate, lens, size, turns=turns)
            problem = "it has no calibration"
        except LuccError as error:
            problem = str(error)
        if known.pose and frame.camera not in self._unplaced:
            self._unplaced.add(frame.camera)
            logger.warning("%s has a pose, but no positions: %s", frame.camera, problem)
        return None

    def _tracker(self, camera: str) -> CameraTracker:
        if camera not in self._trackers:
            start_score = self.settings.start_score(self.detector is not None)
            kinds = [name.lower() for name in self.settings.vehicle_classes]
            self._trackers[camera] = CameraTracker(
                camera, start_score, self._scale, self._track_numbers, kinds
            )
        return self._trackers[camera]

    def _find(self, frames: Sequence[Frame], most_detected: int | None) -> list[tuple[Array, bool]]:
        """Return each frame's boxes, and whether they are the detector's own."""
        assert self.detector is not None, "this pipeline has no detector of its own"
        lookouts = [self._lookouts[frame.camera] for frame in frames]
        interval = self.settings.detect_interval
        needs = [
            lookout.see(x.image, x.stamp_ns or 0, interval, self._tracker(x.camera).is_settled)
            for lookout, x in zip(lookouts, frames, strict=True)
        ]
        wanting = [number for number, need in enumerate(needs) if need]
        wanting.sort(key=lambda n: (-needs[n], lookouts[n].detected_ns - (frames[n].stamp_ns or 0)))
        if most_detected is not None:
            del wanting[max(needs.count(Need.URGENT), most_detected) :]
        found = self.detector.detect_all([frames[number].image for number in wanting])
        for number, boxes in zip(wanting, found, strict=True):
            lookouts[number].take(boxes)
        return [(lookout.boxes, lookout.exact) for lookout in lookouts]
