"""The identity service: observations in, assignments and merges out."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from lucc_perception.reid.gallery.searched import Candidate, Shortlist
from lucc_perception.reid.gallery.store import Gallery
from lucc_perception.reid.identity.eras import Eras
from lucc_perception.reid.identity.matching import Verdict, choose, contenders, in_context
from lucc_perception.reid.identity.motion import Motion
from lucc_perception.reid.identity.timeline import Passage, Timeline
from lucc_perception.reid.identity.visit import Visit
from lucc_perception.reid.observation import Answer, Assignment, Batch, Merge, Observation
from lucc_perception.reid.site import Site
from lucc_perception.reid.views import ENOUGH_CROPS, MIN_CROPS, Crop, View

_ENOUGH_QUALITY = 1.8  # summed over a track's views
_GOOD_QUALITY = 0.6  # with such a crop, what is no clear match is a new vehicle
_FOUNDING_QUALITY = 0.8  # summed; a few glimpses that match nothing prove no new vehicle
_REFRESH_NS = 5 * 10**9
_RECALLED = 2000  # sightings
_EXPIRY_SECONDS, _EXPIRED_AT_ONCE = 1.0, 200  # small steps, so that no assignment waits for long


class IdentityService:
    """Decides for all cameras, and alone writes the gallery. It never sees a frame or a tracker.

    Args:
        gallery: With its index loaded.
        match_threshold: The similarity from which a track takes a recent identity. Raising it
            makes wrong merges rarer and gives more vehicles a second identity.
        site: For its travel times and top speed. With one, travel times are also learned.
        retention_days: Sightings that ended so long ago are erased; 0 keeps them.

    """

    def __init__(
        self,
        gallery: Gallery,
        match_threshold: float,
        site: Site | None = None,
        retention_days: float = 0.0,
    ) -> None:
        self._gallery, self.match_threshold = gallery, match_threshold
        self._timeline = Timeline(site)
        self._cameras: dict[str, dict[int, Visit]] = defaultdict(dict)
        self._holders: dict[int, list[Visit]] = {}  # the live visits of each identity
        self._eras = Eras()
        self._must_recall = True  # the timeline lacks what the gallery holds
        self._heard: dict[str, float] = {}  # when each camera last reported
        self._answers: list[Answer] = []
        self._retention_s, self._next_expiry = 86400 * retention_days, 0.0

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit several calls at once. Publish their answers only after the block.

        After an error nothing of the block is stored, and every track is forgotten.
        """
        try:
            with self._gallery.transaction():
                if self._must_recall:
                    self._recall()
                yield
        except BaseException:
            self._cameras.clear()  # they may hold identities that were never stored
            self._holders.clear()
            self._must_recall = True
            raise
        self._gallery.scrub()

    def _recall(self) -> None:
        """Let travel times hold across a restart. Stamps that are no dates begin anew each run."""
        self._timeline.clear()
        for one in self._gallery.latest_sightings(_RECALLED):
            if one.clock_ns == (one.first_ns, one.last_ns):
                passage = Passage(one.camera, one.first_ns, one.last_ns, ended=True)
                self._timeline.add(one.identity, [passage])
        self._must_recall = False

    def observe(
        self, observations: Sequence[Observation], batch: Batch | None = None
    ) -> list[Answer]:
        """Take observations, each camera's in order, in one `transaction`.

        With `batch` they are applied once, even across restarts. A repeat of a sender's last batch
        gets the same answers again, and an older one gets none.
        """
        self._answers = []
        with self.transaction():
            if batch and (answered := self.answers_to(batch)) is not None:
                return answered
            for moment in _moments(observations):
                due = [visit for one in moment for visit in self._follow(one)]
                for visit in due:
                    if not visit.passage.ended:
                        self._identify(visit)
            if batch:
                self._gallery.note_batch(batch, self._answers)
            self.maintain()
        return self._answers

    def answers_to(self, batch: Batch) -> list[Answer] | None:
        """Return what a repeat of a batch would get, or None if it has not been applied."""
        return self._gallery.answers_to(batch)

    def keep_answers(self, batch: Batch, answers: Sequence[Answer]) -> None:
        """Add to what `answers_to` returns, for answers that cannot be delivered yet."""
        with self.transaction():
            self._gallery.note_batch(batch, [*(self.answers_to(batch) or ()), *answers])

    def resume(
        self,
        camera: str,
        track: int,
        first_ns: int,
        last_ns: int,
        identity: int | None,
        views: Sequence[tuple[View, Crop]] = (),
        is_foreign: bool = False,
    ) -> list[Answer]:
        """Carry on with a track that began before a restart, so that it stays one sighting.

        Returns its assignment. If the gallery lacks that sighting of `identity`, the track is
        undecided, with these views and crops as its evidence. One that is known is left as it is.
        An identity that `is_foreign` has a number which this gallery skipped, and keeps that.
        """
        self._answers = []
        if known := self._cameras[camera].get(track):
            return [Assignment(camera, track, known.identity)] if known.identity else []
        with self.transaction():
            visit = self._cameras[camera][track] = Visit(track, Passage(camera, first_ns, last_ns))
            self._heard[camera] = time.monotonic()
            for view, crop in views:
                visit.add(view, crop)
            if identity and (stored := self._gallery.sighting_at(identity, camera, first_ns)):
                visit.sighting, visit.timebase = stored.number, stored.timebase
                visit.kind, visit.motion = stored.kind, Motion(stored.motion)
                visit.take_unsaved()  # they were saved before the restart
                self._timeline.add(stored.identity, [visit.passage])
                self._assign(visit, stored.identity)
            elif identity and is_foreign:
                self._gallery.adopt_number(identity)
                self._begin_sighting(visit, self._gallery.resolve(identity))
                self._save(visit)
        return self._answers

    @property
    def highest_number(self) -> int:
        """Return the number above which new identities begin."""
        return self._gallery.highest_number

    def skip_numbers(self, highest: int) -> None:
        """Leave the numbers up to this one to the vehicles that another gallery gave them to."""
        with self.transaction():
            self._gallery.skip_numbers(highest)

    def maintain(self) -> None:
        """Apply the retention period. Call it about once a second when nothing is observed."""
        if time.monotonic() >= self._next_expiry:
            with self.transaction():  # the gallery keeps its time, also with nothing to erase
                pass
            # The first call takes all that ran out while nothing was running.
            while self._retention_s and self._expire() and not self._next_expiry:
                pass
            self._next_expiry = time.monotonic() + _EXPIRY_SECONDS

    def finish_retention(self) -> None:
        """Erase all that is due, for a run that may end before the clock can be believed."""
        if self._retention_s:
            self._gallery.await_clock(self._retention_s)
            while self._expire():
                pass

    def _expire(self) -> bool:
        """Erase some of what is too old, except vehicles in view; tell whether more may be left."""
        before = time.monotonic() - self._retention_s
        live = {x.sighting: x for holders in self._holders.values() for x in holders}
        spared = [key for key, x in live.items() if self._heard[x.passage.camera] > before]
        with self.transaction():
            expired = self._gallery.expire(self._retention_s, spared, _EXPIRED_AT_ONCE)
            for sighting in expired.keys() & live.keys():  # its camera has fallen silent
                self._release(live[sighting])
        return len(expired) == _EXPIRED_AT_ONCE

    def _follow(self, observation: Observation) -> list[Visit]:
        """Bring a camera's visits up to date, and return those that should be judged again."""
        camera, stamp_ns = observation.camera, observation.stamp_ns
        visits, self._heard[camera] = self._cameras[camera], time.monotonic()
        for track in sorted(
            visits.keys() - observation.lost - {x.track for x in observation.visible}
        ):
            if visit := visits.get(track):
                self._identify(visit, ending=True)
                self._release(visit)
        if observation.visible or stamp_ns:  # a farewell has no stamp
            self._eras.tick(camera, stamp_ns)
        visible, due = set(), []
        for seen in observation.visible:
            if seen.track not in visits:
                visits[seen.track] = Visit(seen.track, Passage(camera, stamp_ns, stamp_ns))
            visible.add(visit := visits[seen.track])
            visit.passage.add(stamp_ns, seen.position)
            visit.passage.era = self._eras.of(camera)
            visit.timebase, visit.kind = observation.timebase, seen.kind or visit.kind
            visit.motion.add(stamp_ns, None if seen.box is None else seen.box.tolist())
            if seen.view and seen.crop is not None:
                visit.add(seen.view, seen.crop)
            if seen.view or stamp_ns - visit.stored_ns > _REFRESH_NS:
                due.append(visit)
        for visit in visible:
            visit.companions |= visible - {visit}
        return due

    def _judge(
        self,
        visit: Visit,
        views: Sequence[View],
        passages: list[Passage],
        rivals: Collection[int],
    ) -> Verdict:
        timeline, threshold = self._timeline, self.match_threshold

        def weigh(one: Candidate) -> Candidate:
            same_light = timeline.is_recent(passages, one.identity)
            return in_context(one, same_light, timeline.evidence(passages, one.identity))

        found = self._gallery.candidates(views, last=visit.shortlist)
        found = [one for one in found if one.identity != visit.identity]
        bound = partial(timeline.most_evidence, passages)
        verdict = choose(contenders(found, threshold, rivals, bound, weigh), threshold, rivals)
        if verdict.identity and verdict.certain:
            timeline.learn(passages, verdict.identity)
        return verdict

    def _identify(self, visit: Visit, ending: bool = False) -> None:
        """Decide once there is evidence enough, or the track ends; and save what is new."""
        gallery, passage = self._gallery, visit.passage
        visit.stored_ns = passage.last_ns
        if ending:  # the last word is on a fresh search
            visit.shortlist = Shortlist()
        if visit.identity is None:
            self._decide(visit, ending)
        if visit.identity is None:
            return
        self._save(visit)
        # A vehicle that looked new from afar, or from behind, may be recognised as it gains views.
        if visit.has_new_evidence or ending:
            visit.note_compared()
            holders = {visit, *self._holders.get(visit.identity, ())}
            gallery.keep_apart(visit.identity, {x for one in holders for x in one.rivals()})
            views = [*visit.views, *gallery.views_of(visit.identity)]
            passages, rivals = self._timeline.of(visit.identity), gallery.kept_apart(visit.identity)
            match = self._judge(visit, views, passages, rivals).identity
            if match and gallery.standing_for(visit.identity):  # one in memory may have dropped it
                self._merge(max(match, visit.identity), min(match, visit.identity))
                gallery.extend_sighting(visit.sighting, passage.last_ns)

    def _save(self, visit: Visit) -> None:
        self._gallery.extend_sighting(visit.sighting, visit.passage.last_ns, visit.take_unsaved())
        if (description := (visit.kind, visit.motion.state)) != visit.described:
            self._gallery.describe_sighting(visit.sighting, *description, visit.timebase)
            visit.described = description

    def _decide(self, visit: Visit, ending: bool) -> None:
        qualities = [view.quality for view in visit.views]
        plenty = sum(qualities) >= _ENOUGH_QUALITY or visit.crops >= ENOUGH_CROPS
        if visit.crops < MIN_CROPS or not (plenty or ending):
            return
        verdict = self._judge(visit, visit.views, [visit.passage], visit.rivals())
        is_new = max(qualities) >= _GOOD_QUALITY or (
            verdict.certain and sum(qualities) >= _FOUNDING_QUALITY
        )
        if verdict.identity or is_new:
            self._begin_sighting(visit, verdict.identity)
            if verdict.identity is None:  # else the identity's other views are new evidence
                visit.note_compared()

    def _begin_sighting(self, visit: Visit, identity: int | None) -> None:
        identity, visit.sighting = self._gallery.add_sighting(
            identity, visit.passage.camera, visit.passage.first_ns
        )
        self._timeline.add(identity, [visit.passage])
        self._assign(visit, identity)

    def _assign(self, visit: Visit, identity: int) -> None:
        """In each camera one track holds an identity: of two, the one that was seen last."""
        camera = visit.passage.camera
        holders = self._holders.setdefault(identity, [])
        holder = next((x for x in holders if x.passage.camera == camera), None)
        holders.append(visit)
        visit.identity = identity
        older = min(holder, visit, key=lambda one: one.passage.last_ns) if holder else None
        self._answers.append(
            Assignment(camera, visit.track, identity, older.track if older else None)
        )
        if older:
            self._release(older)

    def _merge(self, identity: int, into: int) -> None:
        self._gallery.merge(identity, into)
        self._timeline.merge(identity, into)
        self._answers.append(Merge(identity, into))
        for visits in self._cameras.values():
            for one in visits.values():
                if identity in one.not_these:
                    one.not_these = one.not_these - {identity} | {into}
        for one in self._holders.pop(identity, []):
            self._assign(one, into)

    def _release(self, visit: Visit) -> None:
        """End a visit, and leave its companions only its identity to remember."""
        if not self._cameras[visit.passage.camera].pop(visit.track, None):
            return
        visit.passage.ended = True
        for other in visit.companions:
            other.companions.discard(visit)
            other.not_these |= {visit.identity} if visit.identity else set()
        if visit.identity:
            self._holders[visit.identity].remove(visit)
            if not self._holders[visit.identity]:
                del self._holders[visit.identity]
            self._gallery.keep_apart(visit.identity, visit.rivals())
            self._save(visit)
            self._gallery.add_strip(visit.sighting, visit.strip())


def _moments(observations: Sequence[Observation]) -> Iterator[list[Observation]]:
    """Split observations wherever a camera comes a second time."""
    moment: dict[str, Observation] = {}
    for one in observations:
        if one.camera in moment:
            yield list(moment.values())
            moment = {}
        moment[one.camera] = one
    yield list(moment.values())
