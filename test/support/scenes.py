"""Maps as perfect networks would give them, for all that comes after the networks."""

import cv2
import numpy as np

from lucc_perception.anomaly.interpreter import Interpreter
from lucc_perception.anomaly.maps import AnomalyMaps
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.frames.frame import Frame
from lucc_perception.geometry.camera import Camera
from lucc_perception.geometry.ground import Ground
from lucc_perception.geometry.layout import Layout
from lucc_perception.geometry.lens import Lens

SIZE, HEIGHT = (640, 360), 1.5
LENS = Lens(SIZE, np.array([[500.0, 0, 319.5], [0, 500, 179.5], [0, 0, 1]]), np.zeros(5))
LEVEL = Camera(lens=LENS, ground=Ground.from_pitch(HEIGHT, 0))
ROAD, BUILDING, VEGETATION, SKY, PERSON, CAR = 0, 2, 8, 10, 11, 13


class Scene:
    """A flat road before a level camera. Metres are to the right, and ahead."""

    def __init__(self):
        self.score = np.zeros(SIZE[::-1], np.float32)
        self.visibility = np.ones(SIZE[::-1], np.float32)
        self.labels = np.full(SIZE[::-1], ROAD, np.int32)
        self.labels[:180] = SKY
        self.ignored = None

    def add(self, right, ahead, size, label=BUILDING, score=0.9, base=0):
        """Stand a cuboid of (width, height, depth) with its near face `ahead`."""
        width, height, depth = size
        corners = np.array(
            [
                (right + x, HEIGHT - base - y, ahead + z)
                for x in (-width / 2, width / 2)
                for y in (0, height)
                for z in (0, depth)
            ]
        )
        if corners[:, 2].min() > 0.05:
            pixels = (corners @ LENS.matrix.T)[:, :2] / corners[:, 2:]
            outline = cv2.convexHull(pixels.round().astype(np.int32))
            cv2.fillPoly(self.score, [outline], score)
            cv2.fillPoly(self.labels, [outline], label)
        return self

    def maps(self):
        outputs = {"score": self.score, "labels": self.labels, "visibility": self.visibility}
        return AnomalyMaps(outputs, Layout(SIZE, SIZE), 0.5, self.ignored)


class Drive:
    """Feeds scenes to one camera's interpreter at 10 Hz."""

    def __init__(self, camera=LEVEL, **settings):
        self._interpreter, self.camera = Interpreter(), camera
        self._settings, self._count = AnomalySettings(**settings), 0

    def see(self, scene, **state):
        self._count += 1
        image = np.zeros((4, 4, 3), np.uint8)
        frame = Frame(image, "front", stamp_ns=self._count * 10**8, view=self.camera)
        return self._interpreter.interpret(frame, scene.maps(), self._settings, **state)


def result_of(scene, camera=LEVEL, **settings):
    return Drive(camera, confirm_frames=1, **settings).see(scene)
