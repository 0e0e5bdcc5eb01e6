"""Who is in which camera, and the events that follow from observations and their answers."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lucc_perception.frames.timebase import Timebase, iso_time
from lucc_perception.reid.observation import Answer, Assignment, Merge, Observation

Event = dict[str, Any]  # ready for JSON
STALL_SECONDS = 5.0  # without a frame, after which a camera's vehicles have left


@dataclass(eq=False)
class Stay:
    """A track that the identity service has heard of."""

    camera: str
    track: int
    first_ns: int
    last_ns: int
    identity: int | None = None
    kind: str | None = None
    is_away: bool = False  # its departure has been announced, though its track may go on

    def event(self, name: str, stamp_ns: int) -> Event:
        """Describe its arrival or its departure."""
        return {
            "event": name,
            "identity": self.identity,
            "camera": self.camera,
            "track": self.track,
            "type": self.kind,
            "time": iso_time(Timebase().clock_ns(stamp_ns)),
            "first_ns": self.first_ns,
            "last_ns": self.last_ns,
        }


def merged(identity: int, into: int) -> Event:
    """Describe a merge."""
    return {"event": "merged", "identity": identity, "into": into}


def departures(stays: Iterable[Stay]) -> list[Event]:
    """Describe the departure of those that are held to be present."""
    return [one.event("left", one.last_ns) for one in stays if one.identity and not one.is_away]


class Presence:
    """Mirrors the identity service's live tracks. `stays` has them by camera and track."""

    def __init__(self) -> None:
        self.stays: dict[str, dict[int, Stay]] = defaultdict(dict)
        self._silences: dict[str, float] = {}  # the seconds since each camera's last observation

    def __iter__(self) -> Iterator[Stay]:
        return (one for stays in self.stays.values() for one in stays.values())

    def wait(self, cameras: Iterable[str], seconds: float) -> list[Event]:
        """Let time pass for some cameras. The vehicles of one that stalls leave.

        Their tracks stay open, and arrive again if they go on, as when a replay was paused.
        """
        events = []
        for camera in cameras:
            self._silences[camera] = self._silences.get(camera, 0) + seconds
            if self._silences[camera] > STALL_SECONDS:
                events += departures(self.stays[camera].values())
                for one in self.stays[camera].values():
                    one.is_away = bool(one.identity)
        return events

    def follow(self, observations: Iterable[Observation], answers: Sequence[Answer]) -> list[Event]:
        """Take what the service was given and what it answered, and return what has happened."""
        events: list[Event] = []
        ended = {(x.camera, x.track): x for one in observations for x in self._see(one, events)}
        for answer in answers:
            if isinstance(answer, Merge):
                events.append(merged(answer.identity, answer.into))
                for one in ended.values():  # the others get an assignment
                    one.identity = answer.into if one.identity == answer.identity else one.identity
            else:
                events += self._assign(answer, ended)
        return events + departures(ended.values())

    def _see(self, observation: Observation, events: list[Event]) -> list[Stay]:
        """Note the visible tracks, add those that are back to `events`, and return the ended."""
        camera, stamp_ns = observation.camera, observation.stamp_ns
        stays, self._silences[camera] = self.stays[camera], 0
        for seen in observation.visible:
            stay = stays.setdefault(seen.track, Stay(camera, seen.track, stamp_ns, stamp_ns))
            stay.last_ns, stay.kind = stamp_ns, seen.kind or stay.kind
            if stay.is_away:
                stay.is_away = False
                events.append(stay.event("arrived", stay.first_ns))
        gone = stays.keys() - observation.lost - {seen.track for seen in observation.visible}
        return [stays.pop(track) for track in sorted(gone)]

    def _assign(self, answer: Assignment, ended: dict[tuple[str, int], Stay]) -> list[Event]:
        camera, stays = answer.camera, self.stays[answer.camera]
        if answer.replaces in stays:
            ended[camera, answer.replaces] = stays.pop(answer.replaces)
        if not (stay := stays.get(answer.track) or ended.get((camera, answer.track))):
            return []
        known, stay.identity = stay.identity, answer.identity
        if known or not stay.identity:
            return []
        # An identity leaves a camera before it arrives there again.
        earlier = [
            key
            for key, one in ended.items()
            if one is not stay and (one.camera, one.identity) == (camera, stay.identity)
        ]
        return [*departures(map(ended.pop, earlier)), stay.event("arrived", stay.first_ns)]
