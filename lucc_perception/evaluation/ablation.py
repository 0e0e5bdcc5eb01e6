"""Scoring SynBoost with parts left out. All variants share one pass of the first two stages."""

import copy
from collections.abc import Iterable, Mapping

import torch

from lucc_perception.anomaly.model import profile_model, third_stage, working_size
from lucc_perception.anomaly.settings import AnomalySettings
from lucc_perception.datasets.anomaly_sets import LabelledImage
from lucc_perception.errors import LuccError
from lucc_perception.evaluation.pixel_metrics import PixelMetrics, ScoreHistogram
from lucc_perception.geometry.resizing import Fit, size_of
from lucc_perception.model_store import ModelStore
from lucc_perception.networks.device import training_device
from lucc_perception.networks.stage import Stage, run_stages
from lucc_perception.networks.synboost.dissimilarity import Dissimilarity
from lucc_perception.networks.weights import load_weights


def _network(stage: Stage) -> Dissimilarity:
    return next(module for module in stage.modules() if isinstance(module, Dissimilarity))


class Ablation:
    """Of the first look alone. `others` hold third stages, trained on the same earlier ones."""

    def __init__(
        self, settings: AnomalySettings, others: Mapping[str, ModelStore], profile: str
    ) -> None:
        self._size, store, name = (
            working_size(settings, profile),
            settings.store,
            third_stage(settings),
        )
        stages = profile_model(settings, profile).load()
        *self._shared, complete, _ = (stage.to(training_device()) for stage in stages)
        self._variants = {"without the ensemble": copy.deepcopy(complete), "complete": complete}
        _network(self._variants["without the ensemble"]).ensemble.copy_(torch.eye(4)[0])
        for title, other in others.items():
            if not other.own_path(name).is_file():  # or the shipped one would be scored under it
                raise LuccError(f"{other.own_path(name)}: no such weights file")
            if other.describe(name)["trained_with"] != store.describe(name)["trained_with"]:
                raise LuccError(
                    f"{other.weights}: its first two stages are not those compared with"
                )
            self._variants[title] = copy.deepcopy(complete)
            load_weights(_network(self._variants[title]), other, name)

    def score(self, photos: Iterable[LabelledImage]) -> dict[str, PixelMetrics]:
        """Return the metrics of each variant, and of the entropy alone."""
        histograms = {name: ScoreHistogram() for name in ("entropy alone", *self._variants)}
        for photo in photos:
            image, truth = photo.read()
            fit = Fit(size_of(image), self._size)
            given = torch.tensor(fit.to_working(image)[None], device=training_device())
            tensors = run_stages(self._shared, {"image": given})
            maps = {"entropy alone": tensors["entropy"]} | {
                name: run_stages([stage], tensors)["score"]
                for name, stage in self._variants.items()
            }
            for name, values in maps.items():
                histograms[name].add(fit.to_source(values[0].cpu().numpy()), truth)
        return {name: histogram.metrics() for name, histogram in histograms.items()}
