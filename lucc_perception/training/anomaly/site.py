"""Learning from a review what is normal at a site, without touching any trained weight."""

import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lucc_perception.errors import LuccError
from lucc_perception.model_store import ModelStore
from lucc_perception.networks.synboost.loading import load_synthesis, new_dissimilarity
from lucc_perception.networks.synboost.normal_things import FADE, NormalThings
from lucc_perception.networks.weights import load_weights, save_weights
from lucc_perception.training.anomaly.marked_things import MarkedThings, Thing, View

# One object from other ranges and on other roads is mostly above this, and different ones below.
_RADIUS = 0.62
_REDUNDANT = 0.85  # a patch this like a prototype adds none
MOST_PROTOTYPES = 2048  # they then cost a twelfth of the segmenter's operations
_FOLDS = 5
_MOST_LOST = 0.05  # of the held-out obstacles


def _patches(normal: NormalThings, things: Sequence[Thing], cover: float) -> Tensor:
    """Return the directions of the patches that are this much covered, or else of the most."""
    views = (view for thing in things for view in thing.views)
    chosen = [view.features[view.cover >= min(cover, view.cover.max())] for view in views]
    features = np.concatenate([np.empty((0, len(normal.mean)), np.float32), *chosen])
    return normal.directions(torch.from_numpy(features))


def _clear_of(prototypes: Tensor, obstacles: Tensor) -> Tensor:
    """Return the radii at which no prototype touches any of these patches."""
    nearest = torch.full((len(prototypes),), -1.0)
    for some in obstacles.split(4096) if len(obstacles) else ():
        nearest = nearest.maximum((prototypes @ some.T).amax(1))
    return nearest + FADE


def fit(start: NormalThings, things: Sequence[Thing]) -> NormalThings:
    """Add the false things to `start`, each prototype reaching as far as no obstacle lies."""
    of = {kind: [x for x in things if x.kind == kind] for kind in ("false", "real", "drawn")}
    candidates = _patches(start, of["false"], 0.5)
    fresh, count = torch.empty(MOST_PROTOTYPES - len(start.radii), len(start.mean)), 0
    for patch in candidates:
        # A review keeps its earlier marks, which `start` may have learned already.
        if not any(
            (some @ patch >= _REDUNDANT).any() for some in (start.prototypes, fresh[:count])
        ):
            if count == len(fresh):
                raise LuccError(
                    f"the false things need over {MOST_PROTOTYPES} prototypes; mark fewer"
                )
            fresh[count], count = patch, count + 1
    fresh, normal = fresh[:count], NormalThings(len(start.mean), 0)
    radii = _clear_of(fresh, _patches(start, of["drawn"], 0.25)).clamp(min=_RADIUS)
    normal.mean, normal.spread = start.mean, start.spread
    normal.prototypes = torch.cat([start.prototypes, fresh])
    clear = _clear_of(normal.prototypes, _patches(start, of["real"], 0.25))
    normal.radii = torch.cat([start.radii, radii]).maximum(clear)
    return normal


def _masked(view: View, threshold: float, normal: NormalThings | None = None) -> int:
    """Count the object's cells that are in the mask."""
    score = torch.from_numpy(view.score)[None]
    if normal and len(normal.radii):
        score = normal(torch.from_numpy(view.features).float()[None], score)
    return int((score[0].numpy()[view.mask] >= threshold).sum())


@dataclass(frozen=True)
class Outcome:
    """How many things of each kind are found, before and after.

    A false thing counts while any of it is masked, and an obstacle while half of what was is.
    """

    before: Counter[str]
    after: Counter[str]

    @classmethod
    def of(cls, trials: Sequence[tuple[Thing, NormalThings]], threshold: float) -> "Outcome":
        """Try each thing with the prototypes beside it."""
        outcome = cls(Counter(), Counter())
        for thing, normal in trials:
            if before := _masked(thing.views[0], threshold):
                after = _masked(thing.views[0], threshold, normal)
                outcome.before[thing.kind] += 1
                outcome.after[thing.kind] += (
                    after > 0 if thing.kind == "false" else 2 * after >= before
                )
        return outcome

    def gone(self, *kinds: str) -> int:
        """Count those that are no longer found."""
        return sum(self.before[kind] - self.after[kind] for kind in kinds)

    @property
    def report(self) -> dict[str, dict[str, int]]:
        """Return the counts for JSON."""
        names = {"false": "false_alarms", "real": "real_obstacles", "drawn": "drawn_obstacles"}
        return {
            name: {"before": self.before[kind], "after": self.after[kind]}
            for kind, name in names.items()
        }


def held_out(start: NormalThings, things: Sequence[Thing]) -> list[tuple[Thing, NormalThings]]:
    """Pair each thing with what is learned without its recording.

    Obstacles that are all from one are held out singly. False things are not: the others may show
    the same object, so its going quiet would prove nothing.
    """
    folds: dict[Thing, int] = {}
    for kind in ("false", "real", "drawn"):
        some = [thing for thing in things if thing.kind == kind]
        origins = np.unique([thing.origin for thing in some], return_inverse=True)[1]
        numbers = origins if origins.any() else np.arange(len(some))
        folds.update(zip(some, (numbers % _FOLDS).tolist(), strict=True))
    fits = [fit(start, [x for x in things if folds[x] != fold]) for fold in range(_FOLDS)]
    alone = len({thing.origin for thing in things if thing.kind == "false"}) == 1
    return [(x, start if alone and x.kind == "false" else fits[folds[x]]) for x in things]


def check(trial: Outcome, final: Outcome) -> None:
    """Refuse what would lose obstacles, or gain nothing."""
    lost, obstacles = trial.gone("real", "drawn"), trial.before["real"] + trial.before["drawn"]
    if final.gone("real"):
        problem = f"{final.gone('real')} of the things marked real would be lost"
    elif lost > _MOST_LOST * obstacles:
        problem = f"{lost} of {obstacles} held-out obstacles would be lost"
    elif not obstacles:
        problem = "no obstacle, marked or drawn, is found in these frames, so none can be guarded"
    elif not final.before["false"]:
        problem = "these weights find none of the things marked false"
    elif not final.gone("false"):
        problem = "the things marked false cannot be told from obstacles"
    else:
        return
    raise LuccError(f"{problem}; nothing was written")


class SiteWeights:
    """The third stage of some weights, to which normal things are added."""

    def __init__(self, store: ModelStore) -> None:
        self._start, self._info = store, store.describe("dissimilarity")
        network = new_dissimilarity(store, load_synthesis(store))
        self._network = load_weights(network, store, "dissimilarity")

    def start(self, things: MarkedThings) -> NormalThings:
        """Return what earlier reviews have taught, or else nothing on this review's scales."""
        if self._network.normal:
            return self._network.normal
        normal = NormalThings(len(things.mean), 0)
        normal.mean, normal.spread = (
            torch.from_numpy(x).half().float() for x in (things.mean, things.spread)
        )
        return normal

    def save(self, store: ModelStore, normal: NormalThings) -> None:
        """Write the stage with these normal things, and the stages that it builds on."""
        for stage in ("segmentation", "synthesis"):
            shutil.copyfile(self._start.path(stage), store.own_path(stage))
        self._network.normal = normal
        info = {name: value for name, value in self._info.items() if name != "stage"}
        info["normal_prototypes"] = len(normal.radii)
        save_weights(self._network, store, "dissimilarity", **info)
