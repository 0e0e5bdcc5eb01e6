"""The anomaly pipeline, which the node and the commands all run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lucc_perception.anomaly.far_look import FarLook, Window, far_window, join_looks
from lucc_perception.anomaly.interpreter import Interpreter
from lucc_perception.anomaly.maps import AnomalyMaps
from lucc_perception.anomaly.model import load_profile, third_stage, working_size
from lucc_perception.anomaly.result import AnomalyResult
from lucc_perception.anomaly.settings import LOOKS, AnomalySettings
from lucc_perception.arrays import Array
from lucc_perception.engines.interface import Run, Tensors
from lucc_perception.engines.loading import LoadedModel
from lucc_perception.frames.cameras import Cameras
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.health import SightWatch
from lucc_perception.geometry.layout import Layout
from lucc_perception.geometry.resizing import size_of
from lucc_perception.geometry.turning import turn_image

_ALWAYS = ("score", "labels", "visibility")


class _Started(NamedTuple):
    layout: Layout
    upright: Array
    run: Run
    early: tuple[Window, Run] | None  # a second look at where the far road last was
    blind: str | None
    frozen: bool
    made_up: Array


class AnomalyPipeline:
    """Frames in; scores, free space and confirmed obstacles in metres out.

    Args:
        settings: Those marked live may be changed later, by replacing `settings`.
        names: What the settings may call each camera -> its `Frame.camera`.
        live_cameras: How many cameras `profile: auto` must keep up with; 0 for photos.
        loaded: Engines of your own for the settings' profile, which the pipeline then owns.
        streams: On a CPU, how many frames to run side by side, each on its share of the cores.
            Keep them busy with batches, or with `start`.

    """

    def __init__(
        self,
        settings: AnomalySettings | None = None,
        names: Mapping[str, str] | None = None,
        live_cameras: int = 1,
        loaded: LoadedModel | None = None,
        streams: int = 1,
    ) -> None:
        self.settings = settings = settings or AnomalySettings()
        self.cameras = Cameras(settings, names, settings.ignore_masks)
        self.profile, self.loaded = (
            (settings.profile, loaded) if loaded else load_profile(settings, live_cameras, streams)
        )
        self.fitted_threshold: float = settings.store.describe(third_stage(settings))["threshold"]
        self.working_size = working_size(settings, self.profile)
        self._windows: dict[tuple[str, Layout], Window | None] = {}  # where the far road last was
        self._interpreters: dict[str, Interpreter] = defaultdict(Interpreter)
        self._sights: dict[str, SightWatch] = defaultdict(SightWatch)

    @property
    def threshold(self) -> float:
        """Return the threshold in force."""
        return self.settings.threshold or self.fitted_threshold

    def process(self, image: Array, extras: Sequence[str] = ()) -> AnomalyResult:
        """Return the result of one BGR photo, which no other frame affects."""
        return self.update([Frame(image, "")], extras)[0]

    def update(
        self, frames: Sequence[Frame], extras: Sequence[str] = (), stale: Collection[str] = ()
    ) -> list[AnomalyResult]:
        """Return a result for each frame.

        Args:
            frames: Of any cameras and sizes, each camera's in order. A frame that does not suit
                its ignore mask raises `FrameError` before any frame has counted.
            extras: Further maps for `AnomalyResult.image`: `entropy`, `distance`, `perceptual`
                or `synthesis`.
            stale: The cameras whose stamps are far from the present.

        """
        return self.start(frames, extras, stale)()

    def start(
        self, frames: Sequence[Frame], extras: Sequence[str] = (), stale: Collection[str] = ()
    ) -> Callable[[], list[AnomalyResult]]:
        """Begin an `update`, and return what ends it, so that later frames can begin meanwhile.

        End each once, in the order in which they began. Another thread may do that.
        """
        frames = [replace(frame, view=self.cameras.of(frame)) for frame in frames]
        ignored = [frame.view.ignored(size_of(frame.image)) for frame in frames]
        always = [name for name in _ALWAYS if name in self.loaded.model.outputs]
        outputs = list(dict.fromkeys([*always, *(name for name in extras if name not in _ALWAYS)]))
        started = [self._start(*pair, outputs) for pair in zip(frames, ignored, strict=True)]
        return lambda: [
            self._finish(frame, hidden, one, frame.camera in stale)
            for frame, hidden, one in zip(frames, ignored, started, strict=True)
        ]

    def _start(self, frame: Frame, hidden: Array | None, outputs: Sequence[str]) -> _Started:
        layout = Layout(size_of(frame.image), self.working_size, frame.view.turns)
        upright = turn_image(frame.image, layout.turns)
        working = layout.fit.to_working(upright)
        run = self.loaded.engine.start({"image": layout.split(working)}, outputs)
        window = None if frame.stamp_ns is None else self._windows.get((frame.camera, layout))
        early = (window, self._look_at(window, upright, layout)) if window else None
        sight = SightWatch() if frame.stamp_ns is None else self._sights[frame.camera]
        made_up = sight.check(frame, hidden).made_up | frame.smeared
        return _Started(layout, upright, run, early, sight.blind, sight.frozen, made_up)

    def _finish(
        self, frame: Frame, hidden: Array | None, started: _Started, stale: bool
    ) -> AnomalyResult:
        layout, blind = started.layout, started.blind
        joined = {name: layout.join(tiles) for name, tiles in started.run.result().items()}
        if "visibility" not in joined:
            joined["visibility"] = np.zeros_like(joined["labels"], np.float32)
        if blind:
            joined["score"].fill(1)  # nothing in such a frame is known to be clear
        once = blind or LOOKS[self.profile] == 1
        far = None if once else self._look_far(frame, started, joined)
        maps = AnomalyMaps(joined, layout, self.threshold, hidden, far, started.made_up)
        one = Interpreter() if frame.stamp_ns is None else self._interpreters[frame.camera]
        return one.interpret(frame, maps, self.settings, blind, started.frozen, stale)

    def _look_at(self, window: Window, upright: Array, layout: Layout) -> Run:
        image = window.cut(upright, layout.tile)
        return self.loaded.engine.start({"image": image[None]}, ["score"])

    def _look_far(self, frame: Frame, started: _Started, first: Tensors) -> FarLook | None:
        """Use the look that started with the first, unless the road's end has left its window."""
        layout, early = started.layout, started.early
        wanted = far_window(layout, first["labels"])
        if frame.stamp_ns is not None:
            self._windows[frame.camera, layout] = wanted
        if wanted is None:
            return None
        if not early or not early[0].is_near(wanted):
            early = wanted, self._look_at(wanted, started.upright, layout)
        window, run = early
        return join_looks(layout, first["score"], first["labels"], window, run.result()["score"][0])

    def close(self) -> None:
        """Free the engines."""
        self.loaded.engine.close()
