"""The pictures that are timed."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from lucc_perception.arrays import Array
from lucc_perception.engines.probe import probe_image
from lucc_perception.errors import LuccError
from lucc_perception.frames.frame import Frame
from lucc_perception.frames.sources import open_sources
from lucc_perception.geometry.resizing import Size, resize_image

_DRAWN_SIZE, _CROWD = (1280, 720), 25
_FRAMES, _DRAWN = 30, 12  # a camera that goes round only a few pictures counts as frozen


def load_scenes(footage: Sequence[Path]) -> dict[str, list[Array]]:
    """Return the start of each input, or else a drawn empty road and one crowded with boxes."""
    scenes = {
        name: [probe_image(_DRAWN_SIZE, seed, boxes) for seed in range(_DRAWN)]
        for name, boxes in (("empty", 0), ("crowded", _CROWD))
        if not footage
    }
    for path in footage:
        frames = (one for one in itertools.chain(*open_sources([path])) if isinstance(one, Frame))
        scenes[path.name] = [frame.image for frame in itertools.islice(frames, _FRAMES)]
        if not scenes[path.name]:
            raise LuccError(f"{path}: holds no frame that can be read")
    return scenes


def at_size(images: Sequence[Array], size: Size) -> list[Array]:
    """Resize a scene."""
    return [resize_image(image, size) for image in images]
