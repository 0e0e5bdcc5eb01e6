"""What time and place say about two passages being one vehicle's."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from lucc_perception.arrays import Array
from lucc_perception.geometry.pose import Position
from lucc_perception.reid.site import Site

IMPOSSIBLE = -math.inf
_FIX_NS, _FIXES = 150_000_000, 200  # how often a position is kept, and how many
_SAME_MOMENT_S, _EXTRAPOLATED_S = 0.3, 3.0
_FIT_S = 1.2  # the velocity is fitted to the positions of so long
_ACCELERATION = 1.5  # m/s², unforeseen
_NEAR, _FAR = 2.0, 5.0  # standard deviations
_RECENT_NS = 600 * 10**9
_SLACK_M = 10.0
# What each finding adds to a similarity.
_TOGETHER, _ON_COURSE, _OFF_COURSE, _ON_TIME, _OFF_TIME = 0.45, 0.3, -0.3, 0.08, -0.12
_LEARNED_FROM, _LEARNED_OF = 5, 50


@dataclass(eq=False)
class Passage:
    """When and where one track was seen."""

    camera: str
    first_ns: int
    last_ns: int
    ended: bool = False
    era: int = 0  # see `Eras`
    fixes: deque[tuple[int, Position]] = field(default_factory=lambda: deque(maxlen=_FIXES))
    # The least x and y and the most, of wherever its positions allow it to have been.
    bounds: tuple[float, float, float, float] = (math.inf, math.inf, -math.inf, -math.inf)

    def add(self, stamp_ns: int, position: Position | None) -> None:
        """Note that the vehicle is still there."""
        self.last_ns = stamp_ns
        if position and (not self.fixes or stamp_ns - self.fixes[-1][0] >= _FIX_NS):
            self.fixes.append((stamp_ns, position))
            (x, y), reach = position.xy.tolist(), _FAR * math.sqrt(position.covariance.trace())
            left, low, right, high = self.bounds
            self.bounds = (
                min(left, x - reach),
                min(low, y - reach),
                max(right, x + reach),
                max(high, y + reach),
            )

    def metres_from(self, other: "Passage") -> float:
        """Return the least distance between two passages; infinity if one has no position."""
        a, b = self.bounds, other.bounds
        return math.hypot(max(a[0] - b[2], b[0] - a[2], 0), max(a[1] - b[3], b[1] - a[3], 0))

    def path(self, origin_ns: int) -> tuple[Array, Array, Array]:
        """Return the seconds, points and covariances of its positions."""
        return (
            np.array([(stamp_ns - origin_ns) / 1e9 for stamp_ns, _ in self.fixes]),
            np.array([position.xy for _, position in self.fixes]),
            np.array([position.covariance for _, position in self.fixes]),
        )


def _deviations(offsets: Array, covariances: Array) -> Array:
    return np.sqrt((offsets * np.linalg.solve(covariances, offsets[..., None])[..., 0]).sum(-1))


def _place_evidence(first: Passage, second: Passage, max_speed: float) -> float:
    ends_ns = (abs(first.fixes[i][0] - second.fixes[j][0]) for i in (0, -1) for j in (0, -1))
    if first.metres_from(second) > max_speed * min(ends_ns) / 1e9 + _SLACK_M:
        return IMPOSSIBLE  # as below, but at a large site most pairs end here
    first, second = sorted((first, second), key=lambda one: one.first_ns)
    (times, points, spreads), (others, theirs, their_spreads) = (
        one.path(first.first_ns) for one in (first, second)
    )
    apart = np.abs(others[:, None] - times)
    if (shared := apart.min(1) <= _SAME_MOMENT_S).any():
        nearest = apart.argmin(1)[shared]
        ours = np.column_stack([np.interp(others[shared], times, axis) for axis in points.T])
        covariances = spreads[nearest] + their_spreads[shared]
        deviation = np.median(_deviations(theirs[shared] - ours, covariances))
        if deviation > _FAR:
            return IMPOSSIBLE
        trust = min(shared.sum() / 3, 1)
        return float(np.interp(deviation, (_NEAR, _FAR), (trust * _TOGETHER, _OFF_COURSE)))
    there, here = np.unravel_index(apart.argmin(), apart.shape)
    seconds, offset = others[there] - times[here], theirs[there] - points[here]
    covariance = spreads[here] + their_spreads[there]
    if np.hypot(*offset) > max_speed * abs(seconds) + _SLACK_M + 3 * np.sqrt(covariance.trace()):
        return IMPOSSIBLE
    recent = np.abs(times - times[here]) <= _FIT_S
    if abs(seconds) > _EXTRAPOLATED_S or recent.sum() < 3:
        return 0
    velocity = np.polyfit(times[recent] - times[here], points[recent], 1)[0]
    drift = (
        spreads[here] * (seconds / _FIT_S) ** 2 + np.eye(2) * (_ACCELERATION * seconds**2 / 2) ** 2
    )
    deviation = _deviations(offset - velocity * seconds, covariance + drift)
    fading = 1 - float(abs(seconds)) / _EXTRAPOLATED_S / 2
    return fading * float(np.interp(deviation, (_NEAR / 2, _FAR), (_ON_COURSE, _OFF_COURSE)))


class Timeline:
    """The latest passages of recent identities, and the travel times learned from them.

    Without a site it judges by positions alone, since the cameras' clocks may not agree.
    """

    def __init__(self, site: Site | None, identities: int = 2000) -> None:
        self._site, self._most = site, identities
        self._max_speed = (site or Site()).max_speed
        self._passages: dict[int, list[Passage]] = {}
        self._learned: dict[tuple[str, str], deque[float]] = defaultdict(
            lambda: deque(maxlen=_LEARNED_OF)
        )

    def of(self, identity: int) -> list[Passage]:
        """Return an identity's latest passages."""
        return self._passages.get(identity, [])

    def add(self, identity: int, passages: Iterable[Passage]) -> None:
        """Give passages to an identity."""
        # One that is resumed takes the place of what was recalled of it.
        known = {
            (x.camera, x.era, x.first_ns): x for x in (*self._passages.pop(identity, []), *passages)
        }
        latest = sorted(known.values(), key=lambda x: (not x.ended, x.era, x.last_ns))
        self._passages[identity] = latest[-8:]
        if len(self._passages) > self._most:
            del self._passages[next(iter(self._passages))]

    def merge(self, identity: int, into: int) -> None:
        """Follow a merge."""
        self.add(into, self._passages.pop(identity, []))

    def clear(self) -> None:
        """Forget the passages. What was learned stays."""
        self._passages.clear()

    def is_recent(self, passages: list[Passage], identity: int) -> bool:
        """Tell whether an identity was in a passage's own camera within minutes of it."""
        return any(
            max(ours.first_ns - theirs.last_ns, theirs.first_ns - ours.last_ns) < _RECENT_NS
            for ours in passages
            for theirs in self.of(identity)
            if (ours.camera, ours.era) == (theirs.camera, theirs.era)
        )

    def most_evidence(self, passages: list[Passage], identity: int) -> float:
        """Return quickly what `evidence` cannot exceed."""
        if identity not in self._passages:
            return 0
        reach = self._max_speed * _EXTRAPOLATED_S + _SLACK_M
        for ours in passages:
            for theirs in self._passages[identity] if ours.fixes else ():
                gap_ns = max(ours.first_ns - theirs.last_ns, theirs.first_ns - ours.last_ns)
                if gap_ns <= _EXTRAPOLATED_S * 1e9 and ours.metres_from(theirs) <= reach:
                    return _TOGETHER
        return _ON_TIME if self._site else 0

    def evidence(self, passages: list[Passage], identity: int) -> float:
        """Return what to add to the similarity between passages and an identity."""
        theirs = self.of(identity)
        findings = [
            _place_evidence(one, other, self._max_speed)
            for one in passages
            for other in theirs
            if one.fixes and other.fixes and one.era == other.era
        ]
        place = max(findings, default=0, key=abs)
        if place == IMPOSSIBLE or place >= _ON_COURSE:
            return place
        hops = [self._travel_evidence(*hop) for hop in _hops(passages, theirs)]
        return place + min(hops, default=0)

    def learn(self, passages: list[Passage], identity: int) -> None:
        """Take the travel times of a confident match, before its passages are added."""
        for first, second in _hops(passages, self.of(identity)):
            if first.ended:
                self._learned[first.camera, second.camera].append(_seconds_between(first, second))

    def _travel_evidence(self, first: Passage, second: Passage) -> float:
        link, seconds = (first.camera, second.camera), _seconds_between(first, second)
        if self._site is None:
            return 0
        if given := self._site.travel_times.get(link):
            if given[0] and seconds < given[0]:
                return IMPOSSIBLE
            if seconds > given[1]:  # it may have stopped on the way
                return _OFF_TIME
            return _ON_TIME if math.isfinite(given[1]) else 0
        if len(learned := self._learned.get(link, ())) < _LEARNED_FROM or not first.ended:
            return 0
        low, high = np.percentile(learned, (20, 80))
        slack = high - low + 1 + 0.2 * abs(high)
        return _ON_TIME if low - slack <= seconds <= high + slack else _OFF_TIME


def _seconds_between(first: Passage, second: Passage) -> float:
    return (second.first_ns - first.last_ns) / 1e9


def _hops(ours: list[Passage], theirs: list[Passage]) -> list[tuple[Passage, Passage]]:
    """Return the changes of camera that a vehicle would have made between the two sets."""
    route = sorted([*ours, *theirs], key=lambda one: (one.era, one.first_ns))
    return [
        (first, second)
        for first, second in pairwise(route)
        if (first in ours) != (second in ours)
        and first.camera != second.camera
        and first.era == second.era
    ]
