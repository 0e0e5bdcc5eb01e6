"""Vehicle crops in; embeddings, orientations and keypoints out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from safetensors.numpy import load_file

from lucc_perception.arrays import Array
from lucc_perception.engines.cache import graph_code
from lucc_perception.engines.interface import Model, Tensors
from lucc_perception.engines.loading import LoadedModel, load_model
from lucc_perception.frames.images import read_image
from lucc_perception.geometry.resizing import resize_image, size_of
from lucc_perception.model_store import ModelStore
from lucc_perception.networks.aaver.landmarks import CROP_SIDE
from lucc_perception.overlap import batches
from lucc_perception.settings import EngineSettings

if TYPE_CHECKING:
    from lucc_perception.networks.stage import Stage

STAGES = ("keypoints", "embedding")
OUTPUTS = ("embedding", "orientation", "keypoints")
MAX_BATCH = 16
_SIZE = (CROP_SIDE, CROP_SIDE)
# Three rendered vehicles. Without one in view, rounding alone would flip the orientation.
_PROBE = Path(__file__).with_name("probe.jpg")


@dataclass(frozen=True)
class Appearance:
    """One crop's description."""

    embedding: Array  # of unit length
    orientation: int
    keypoints: Array  # 20 x 3: x and y in the crop's pixels, and confidence


def aaver_model(store: ModelStore) -> Model:
    """Describe the two graphs."""

    def load() -> Sequence["Stage"]:
        from lucc_perception.networks.aaver.loading import load_aaver  # noqa: PLC0415 (imports torch)

        return load_aaver(store)

    def probe() -> Tensors:
        return {"image": read_image(_PROBE).reshape(-1, *_SIZE, 3)}

    # No INT8: it moves an embedding by 0.01 of a cosine, which loses vehicles near the threshold.
    fingerprint = repr((store.digest("embedding"), graph_code("aaver.loading")))
    return Model(STAGES, fingerprint, OUTPUTS, load, probe, MAX_BATCH, exports=store.graphs)


class Embedder:
    """Embeddings compare only between embedders with the same `weights_id`.

    A `lazy` one loads its engines only when it is first given a crop.
    """

    def __init__(
        self, settings: EngineSettings | None = None, lazy: bool = False, streams: int = 1
    ) -> None:
        self._settings = settings = settings or EngineSettings()
        store, self._streams = settings.store, streams
        store.check("cohort")
        self.cohort = load_file(store.path("cohort"))["embeddings"].astype(np.float32)
        self.weights_id = store.digest("embedding")
        if not lazy:
            _ = self.loaded

    @cached_property
    def loaded(self) -> LoadedModel:
        """Return the engines."""
        return load_model(aaver_model(self._settings.store), self._settings.backend, self._streams)

    def embed(self, crops: Iterable[Array]) -> list[Appearance]:
        """Describe BGR crops of any sizes, holding one batch of them at a time."""
        found = []
        for batch in batches(crops, MAX_BATCH):
            images = np.stack([resize_image(crop, _SIZE) for crop in batch])
            outputs = self.loaded.engine.run({"image": images}, OUTPUTS).values()
            for crop, embedding, orientation, keypoints in zip(batch, *outputs, strict=True):
                scale = np.array([*size_of(crop), 1], np.float32)
                unit = embedding / np.linalg.norm(embedding)  # low precision leaves it a little off
                found.append(Appearance(unit, int(orientation.argmax()), keypoints * scale))
        return found

    def close(self) -> None:
        """Free the engines."""
        if "loaded" in vars(self):
            self.loaded.engine.close()
