"""Running the networks on a frame, unless it shows what the last one did."""

from dataclasses import replace

import cv2

from lucc_perception.anomaly.pipeline import AnomalyPipeline
from lucc_perception.arrays import Array
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.resizing import shrink
from lucc_perception.mining.sightings import Sighting, sightings_in

# A pixel of the thumbnail is smaller than any object that is found, and averages out noise.
_THUMBNAIL, _LEAST_CHANGE = 160, 8


class Looker:
    """Looks at one camera's frames, in any order.

    Attributes:
        looks: How many frames it was given.
        runs: For how many the networks ran.
        blind: In how many the camera was black, blinded or covered.
        no_geometry: Why its calibration could not be used, the first time that it could not.

    """

    def __init__(self, pipeline: AnomalyPipeline) -> None:
        self._pipeline = pipeline
        self._last: tuple[tuple[int, ...], Array] | None = None
        self._sightings: list[Sighting] = []
        self._is_blind = False
        self.looks = self.runs = self.blind = 0
        self.no_geometry: str | None = None

    def look(self, frame: Frame) -> list[Sighting]:
        """Return the objects in a frame."""
        thumbnail = shrink(frame.image, _THUMBNAIL)
        if (
            self._last is None
            or self._last[0] != frame.image.shape
            or cv2.norm(thumbnail, self._last[1], cv2.NORM_INF) >= _LEAST_CHANGE
        ):
            # Without a stamp it is a photo, which no other frame affects.
            (result,) = self._pipeline.update([replace(frame, stamp_ns=None)], ["features"])
            self._sightings, self._is_blind = sightings_in(result), bool(result.blind)
            self._last = frame.image.shape, thumbnail
            self.runs += 1
            if frame.view.expects_metres:
                self.no_geometry = self.no_geometry or result.no_geometry
        self.looks += 1
        self.blind += self._is_blind
        return self._sightings
