"""The anomaly pipeline, which the node and the command both run."""

from collections.abc import Sequence

from lucc_perception.anomaly.model import load_profile
from lucc_perception.anomaly.result import AnomalyResult
from lucc_perception.anomaly.settings import PROFILES, AnomalySettings
from lucc_perception.frames.frame import Array
from lucc_perception.frames.geometry import Fit, size_of


class AnomalyPipeline:
    """BGR images of any size in, anomaly maps out. Frames do not affect each other."""

    def __init__(self, settings: AnomalySettings | None = None, cameras: int = 1) -> None:
        self.settings = settings or AnomalySettings()
        self.profile, self.loaded = load_profile(self.settings, cameras)
        self._fitted_threshold: float = self.settings.store.describe("dissimilarity")["threshold"]

    def process(self, image: Array, extras: Sequence[str] = ()) -> AnomalyResult:
        """Score one image. `extras` names the further outputs that `AnomalyResult.image` gives."""
        fit = Fit(size_of(image), PROFILES[self.profile])
        outputs = self.loaded.engine.run({"image": fit.to_working(image)[None]}, ["score", *extras])
        threshold = self.settings.threshold or self._fitted_threshold
        return AnomalyResult({name: batch[0] for name, batch in outputs.items()}, fit, threshold)

    def close(self) -> None:
        """Free the engines."""
        self.loaded.engine.close()
