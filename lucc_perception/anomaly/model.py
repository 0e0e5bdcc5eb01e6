"""SynBoost as a model for the engines, and the choice of its working size."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lucc_perception.anomaly.segmenter import Segmenter, read_segmenter
from lucc_perception.anomaly.settings import LOOKS, PROFILES, WINDOW, AnomalySettings
from lucc_perception.engines.cache import graph_code
from lucc_perception.engines.interface import Model, Tensors
from lucc_perception.engines.loading import LoadedModel, load_model
from lucc_perception.engines.probe import calibration_streets, street_with_box
from lucc_perception.errors import LuccError
from lucc_perception.geometry.resizing import Size, resize_image
from lucc_perception.model_store import PLAIN_DISSIMILARITY, ModelStore

if TYPE_CHECKING:
    from lucc_perception.networks.stage import Stage

logger = logging.getLogger(__name__)

STAGES = ("segmentation", "synthesis", "dissimilarity", "visibility")
OUTPUTS = (
    *("score", "labels", "visibility"),
    *("entropy", "distance", "perceptual", "synthesis", "features"),
)
WANTED_RATE = 30
_LEFT_OUT = "the accurate profile is left out: %s"


def _probe(size: Size, merged_share: float = 0) -> Tensors:
    """Make each window clearly plain or clearly not, so that rounding cannot change which merge."""
    image = street_with_box(size)
    if merged_share:
        windows = image.reshape(size[1] // WINDOW, WINDOW, -1, WINDOW, 3).swapaxes(1, 2)
        detail = windows.std((2, 3)).sum(2)
        plain = detail.argsort(None, "stable")[: round(detail.size * merged_share)]
        is_plain = np.isin(np.arange(detail.size), plain).reshape(detail.shape)
        windows[is_plain] = windows[is_plain].mean((1, 2), keepdims=True)
        windows[~is_plain, 2:12, 2:12] ^= 128
    return {"image": image[None]}


def synboost_model(store: ModelStore, size: Size) -> Model:
    """Describe SynBoost's three graphs, and that of visibility, at a working size."""

    def load() -> Sequence["Stage"]:
        from lucc_perception.networks import visibility  # noqa: PLC0415 (these import torch)
        from lucc_perception.networks.synboost import loading  # noqa: PLC0415

        return [*loading.load_synboost(store, size), visibility.load_visibility(store)]

    code = graph_code("synboost.loading"), graph_code("visibility")
    fingerprint = repr(([store.digest(stage) for stage in STAGES], size, code))

    def calibration() -> list[Tensors]:
        streets = (resize_image(street["image"][0], size) for street in calibration_streets())
        return [{"image": street[None]} for street in streets]

    probe = partial(_probe, size, store.describe("dissimilarity").get("merged_share", 0))
    return Model(
        STAGES, fingerprint, OUTPUTS, load, probe, calibration=calibration, exports=store.graphs
    )


def wrapping_model(store: ModelStore, segmenter: Segmenter) -> Model:
    """Describe SynBoost round the user's own segmenter. No transformer of ours runs.

    So there is no visibility: from pixels alone, tape and drops pass for clear road.
    """
    size = segmenter.working_size

    def load() -> Sequence["Stage"]:
        from lucc_perception.anomaly.segmenter_stage import SegmenterStage  # noqa: PLC0415
        from lucc_perception.networks.synboost import wrapping  # noqa: PLC0415 (these import torch)

        feeding = segmenter.channels_last, segmenter.rgb, segmenter.mean, segmenter.std
        return [
            wrapping.Preparation(segmenter.size, *feeding),
            SegmenterStage(segmenter),
            *wrapping.load_wrapping(store, size),
        ]

    trained, code = ("synthesis", PLAIN_DISSIMILARITY), graph_code("synboost.wrapping")
    fingerprint = repr(([store.digest(stage) for stage in trained], segmenter.digest, code))
    stages = ("preparation", "segmenter", "uncertainty", *trained)
    outputs = tuple(name for name in OUTPUTS if name != "visibility")
    return Model(stages, fingerprint, outputs, load, partial(_probe, size), exports=store.graphs)


def profile_model(settings: AnomalySettings, profile: str) -> Model:
    """Describe what runs for a profile."""
    if settings.segmenter:
        return wrapping_model(settings.store, read_segmenter(settings, PROFILES[profile]))
    return synboost_model(settings.store, PROFILES[profile])


def profile_models(settings: AnomalySettings) -> dict[str, Model]:
    """Describe the settings' profile, or all with `auto`. Those that share engines come once."""
    models: dict[str, tuple[str, Model]] = {}
    for profile in PROFILES if settings.profile == "auto" else [settings.profile]:
        model = profile_model(settings, profile)
        models.setdefault(model.fingerprint, (profile, model))
    return dict(models.values())


def working_size(settings: AnomalySettings, profile: str) -> Size:
    """Return the size at which a profile's networks see a frame."""
    size = PROFILES[profile]
    return read_segmenter(settings, size).working_size if settings.segmenter else size


def third_stage(settings: AnomalySettings) -> str:
    """Name the weights that give the score."""
    return PLAIN_DISSIMILARITY if settings.segmenter else "dissimilarity"


def provenance(settings: AnomalySettings) -> dict[str, str]:
    """Identify each set of weights that a result depends on."""
    if not settings.segmenter:
        return {stage: settings.store.digest(stage) for stage in STAGES}
    trained = {stage: settings.store.digest(stage) for stage in ("synthesis", PLAIN_DISSIMILARITY)}
    return {"segmenter": read_segmenter(settings, PROFILES["fast"]).digest} | trained


def load_profile(settings: AnomalySettings, cameras: int, streams: int) -> tuple[str, LoadedModel]:
    """Load the profile that was asked for, or the best that keeps up with the cameras."""

    def load(profile: str, backend: str = settings.backend) -> LoadedModel:
        return load_model(profile_model(settings, profile), backend, streams)

    def rate(profile: str, loaded: LoadedModel) -> float:
        return 1 / loaded.seconds_per_run() / LOOKS[profile]

    if settings.profile != "auto":
        return settings.profile, load(settings.profile)
    wanted = WANTED_RATE * cameras
    if not cameras:
        try:
            loaded = load("accurate")
        except LuccError as error:  # too little memory, or only the fast profile was exported
            loaded = load("balanced")  # which raises what is wrong with both
            logger.warning(_LEFT_OUT, error)
            return "balanced", loaded
        logger.info("profile: accurate, the best for photos")
        return "accurate", loaded
    loaded = load("fast")
    profile = "balanced" if rate("balanced", loaded) >= wanted else "fast"
    if profile == "balanced":  # where that falls behind, `accurate` is not worth a build
        try:
            unused = accurate = replace(
                load("accurate", loaded.backend), passed_over=loaded.passed_over
            )
            if rate("accurate", accurate) >= wanted:
                profile, loaded, unused = "accurate", accurate, loaded
            unused.engine.close()
        except LuccError as error:
            logger.warning(_LEFT_OUT, error)
    logger.info(
        "profile: %s (%.1f frames a second; %d wanted)", profile, rate(profile, loaded), wanted
    )
    return profile, loaded
