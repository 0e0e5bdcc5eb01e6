"""Following vehicles through one camera by motion and appearance."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.frames.clock import FrameClock
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.boxes import ious
from lucc_perception.geometry.pairing import best_pairs
from lucc_perception.geometry.pose import Position
from lucc_perception.reid.embedder import Appearance
from lucc_perception.reid.observation import Assignment, Observation, Seen
from lucc_perception.reid.similarity_scale import SimilarityScale
from lucc_perception.reid.tracking.camera_motion import CameraMotion
from lucc_perception.reid.tracking.crops import Detection, describe, prepared_crop
from lucc_perception.reid.tracking.track import Track
from lucc_perception.reid.vehicle import Vehicle
from lucc_perception.reid.views import MIN_CROPS, View

Locator = Callable[[Array], Sequence[Position | None]]  # boxes -> their places at the site

LOST_SECONDS = 2.0
_BUFFER, _LEAST_IOU = 0.3, 0.15  # boxes are widened, so that they overlap at a low frame rate
_WEAK = 0.7  # what a lost track, or a box below the start score, counts for
_NIGHT_LEVEL, _NIGHT_SCORE = 55, 0.8  # in a frame so dark, detectors are less sure of true vehicles
# The affinity that lets a doubtful box which cannot be embedded await a check, and do without.
_LEAST_FIT, _GOOD_FIT = 0.25, 0.45
_CONTESTED = 0.7  # a rival with this share of a link's affinity makes it doubtful


def _buffered(boxes: Sequence[Array]) -> Array:
    corners = np.reshape(boxes, (-1, 4))
    sizes = corners[:, 2:] - corners[:, :2]
    return np.asarray(corners + _BUFFER * np.hstack([-sizes, sizes]))


class CameraTracker:
    """Links boxes by motion and thumbnails, and has every doubtful link checked by its embedding.

    For each frame: `follow`, embed the crops that it returns, `observe`, and `accept` any answers.

    Args:
        camera: Its name.
        start_score: A box below it continues a track but starts none.
        scale: Of the embedder's cosines.
        numbers: Gives out track numbers.
        kinds: The classes that a sixth column of the boxes counts through.

    """

    def __init__(
        self,
        camera: str,
        start_score: float,
        scale: SimilarityScale,
        numbers: Iterator[int],
        kinds: Sequence[str] = (),
    ) -> None:
        self._camera, self._day_score = camera, start_score
        self._scale, self._numbers, self._kinds = scale, numbers, kinds
        self._tracks: list[Track] = []
        self._visible: dict[Track, int | None] = {}  # with the stand-in that was just confirmed
        self._clock, self._stamp_ns, self._now = FrameClock(), 0, 0.0
        self._camera_motion = CameraMotion()

    def follow(self, frame: Frame, boxes: Array, detected: bool = True) -> list[Array]:
        """Link a frame's boxes to the tracks, and return the crops that must be embedded."""
        self._stamp_ns, self._timebase = frame.stamp_ns or 0, frame.timebase
        self._clock.tick(self._stamp_ns)
        self._before, self._now = self._now, self._clock.seconds
        tracks = [] if self._clock.rewound else self._tracks
        self._tracks = [one for one in tracks if self._now - one.seen_at <= LOST_SECONDS]
        self._is_moving = self._camera_motion.is_moving(frame.image, boxes, self._now)
        dim = np.median(frame.image[::16, ::16]) < _NIGHT_LEVEL
        self._start_score = self._day_score * (_NIGHT_SCORE if dim else 1)
        self._detections, self._detected = describe(frame.image, boxes, self._kinds), detected
        self._affinity = self._affinities()
        self._links = {column: row for row, column in best_pairs(self._affinity)}
        self._unchecked: set[int] = set()
        self._crops: dict[int, Array] = {}
        for column, detection in enumerate(self._detections):
            wanted = self._examine(column) if column in self._links else self._can_start(detection)
            if wanted and detection.quality:
                self._crops[column] = prepared_crop(frame.image, detection.box)
        return list(self._crops.values())

    def _can_start(self, detection: Detection) -> bool:
        """A carried box that no track follows has slipped off its vehicle."""
        return self._detected and detection.score >= self._start_score

    def _examine(self, column: int) -> bool:
        """Tell whether to embed a linked box. If it must be and cannot, mark or cut the link."""
        row, affinity, now = self._links[column], self._affinity, self._now
        track, detection = self._tracks[row], self._detections[column]
        rivals = np.hstack([np.delete(affinity[row], column), np.delete(affinity[:, column], row)])
        contested = rivals.max(initial=0) > _CONTESTED * affinity[row, column]
        if contested or track.is_broken_by(detection, now):
            fit = affinity[row, column]
            if not detection.quality and (fit < _GOOD_FIT or track.has_gap(now)):
                if track.crops and fit >= _LEAST_FIT:
                    self._unchecked.add(column)
                else:  # nothing could vouch for it later
                    del self._links[column]
            return True
        # A carried box is less exact, but a brief visit has too few others.
        exact = (self._detected or track.crops < MIN_CROPS) and detection.score >= self._start_score
        routine = exact and track.wants_embedding(detection, now)
        return routine or track.needs_check(detection)

    def _affinities(self) -> Array:
        """Return tracks x detections, with 0 where a vehicle cannot have moved so."""
        tracks, detections = self._tracks, self._detections
        if not tracks or not detections:
            return np.zeros((len(tracks), len(detections)))
        boxes = _buffered([one.box for one in detections])
        overlap = np.maximum(  # it may also have stopped
            ious(_buffered([one.predict(self._now) for one in tracks]), boxes),
            _WEAK * ious(_buffered([one.detection.box for one in tracks]), boxes),
        )
        ours, theirs = (
            [x.thumbnail for x in xs] for xs in ([t.detection for t in tracks], detections)
        )
        weights = np.outer(
            [1 if one.seen_at == self._before else _WEAK for one in tracks],
            [1 if one.score >= self._start_score else _WEAK for one in detections],
        )
        looks = 0.3 + 0.7 * np.inner(ours, theirs).clip(0)
        return np.where(overlap >= _LEAST_IOU, overlap * looks * weights, 0)

    def observe(
        self,
        appearances: Iterator[Appearance],
        locate: Locator | None = None,
    ) -> Observation:
        """Take an appearance for each crop, and report the frame."""
        found = dict(zip(self._crops, appearances, strict=False))
        links = self._checked_links(found)
        boxes = np.reshape([one.box for one in self._detections], (-1, 4))
        positions = locate(boxes) if locate else [None] * len(boxes)
        self._visible, seen = {}, []
        for column, detection in enumerate(self._detections):
            if column in links:
                track = self._tracks[links[column]]
                if column in self._unchecked:
                    track.stand_in = track.stand_in or next(self._numbers)
                track.move(detection, self._now)
            elif self._can_start(detection):
                track = Track(next(self._numbers), detection, self._now)
                self._tracks.append(track)
            else:
                continue
            self._visible[track] = None
            position = None if track.stand_in or detection.flaw == "hidden" else positions[column]
            box = None if self._is_moving else detection.box
            if appearance := found.get(column):
                self._visible[track], track.stand_in = track.stand_in, None
                track.remember(appearance, self._crops[column])
                view = View(
                    appearance.embedding, appearance.orientation, detection.quality, self._camera
                )
                seen.append(
                    Seen(track.number, view, self._crops[column], position, track.kind, box)
                )
            else:
                seen.append(Seen(track.number, None, None, position, track.kind, box))
        # A box that was there for one frame, and could not be embedded, is not waited for.
        self._tracks = [
            one
            for one in self._tracks
            if one in self._visible or one.crops or one.velocity is not None
        ]
        lost = frozenset(one.number for one in self._tracks if one not in self._visible)
        return Observation(self._camera, self._stamp_ns, tuple(seen), lost, self._timebase)

    def _checked_links(self, found: dict[int, Appearance]) -> dict[int, int]:
        """Match the embedded boxes anew, each to a track that it looks like or to none."""
        links = {column: row for column, row in self._links.items() if column not in found}
        scores, taken = np.zeros_like(self._affinity), set(links.values())
        for column, appearance in found.items():
            detection = self._detections[column]
            for row in set(np.flatnonzero(self._affinity[:, column]).tolist()) - taken:
                track, fit = self._tracks[row], self._affinity[row, column]
                if track.crops:
                    margin = track.margin(detection, appearance, fit, self._now, self._scale)
                else:  # there is only the fit to go by
                    margin = -1 if track.has_gap(self._now) else min(fit - _LEAST_FIT, 0)
                scores[row, column] = fit + margin if margin >= 0 else 0
        return links | {column: row for row, column in best_pairs(scores)}

    def accept(self, assignment: Assignment) -> None:
        """Take an answer about one of this camera's tracks."""
        self._tracks = [one for one in self._tracks if one.number != assignment.replaces]
        for track in self._tracks:
            if track.number == assignment.track:
                track.identity = assignment.identity

    @property
    def is_settled(self) -> bool:
        """Tell whether every vehicle in view that can be embedded has an identity."""
        return all(one.identity or not one.detection.quality for one in self._visible)

    def vehicles(self) -> tuple[Vehicle, ...]:
        """Return the latest frame's vehicles."""
        return tuple(track.result(confirms) for track, confirms in self._visible.items())
