"""Handing the unfinished units to workers, and showing how long they will take."""

import json
import logging
import sys
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from itertools import islice

from tqdm import tqdm

from lucc_perception.frames.frame import Skipped
from lucc_perception.mining.reading import is_in_doubt
from lucc_perception.mining.units import Job, Unit
from lucc_perception.mining.worker import mine_unit

logger = logging.getLogger(__name__)

_MOST_QUEUED = 4096
_BAR = "{l_bar}{bar}| {elapsed} so far, {remaining} left{postfix}"
_LOG_FILE_SECONDS = 10.0


def unfinished(job: Job, units: Sequence[Unit]) -> list[Unit]:
    """Start a run in the job's store, and return the units that it lacks or has in doubt."""
    store = job.store
    try:
        last = dict(json.loads(store.settings_file.read_bytes()))
    except (OSError, ValueError, TypeError):
        last = job.signature
    if changed := [name for name, value in job.signature.items() if last.get(name) != value]:
        logger.info(
            "the last run differs in its %s, so its events are not used", ", ".join(changed)
        )
    store.write_settings(job.signature)
    for key in store.progress():  # of a run that was killed
        store.note_progress(key, None)
    left = [x for x in units if not (record := store.whole_record(x.key)) or is_in_doubt(record)]
    if len(left) < len(units):
        logger.info("%d of %d recordings are mined already", len(units) - len(left), len(units))
    return left


def run_units(
    job: Job, units: Sequence[Unit], workers: Executor, died: type[Exception]
) -> dict[str, Skipped]:
    """Mine the units, and return by key those that failed. A crash comes as the error `died`."""
    # The largest first, so that no worker is left alone with it at the end.
    waiting = iter(sorted(units, key=lambda unit: -unit.size))
    sizes, failed = {unit.key: unit.size for unit in units}, {}
    queued: dict[Future[str | None], Unit] = {}
    total, interval = sum(sizes.values()), 0.5 if sys.stderr.isatty() else _LOG_FILE_SECONDS
    with tqdm(total=total, bar_format=_BAR, mininterval=interval, delay=0.5, smoothing=0) as bar:
        left = total
        while sizes:
            for unit in islice(waiting, _MOST_QUEUED - len(queued)):
                queued[workers.submit(mine_unit, job, unit)] = unit
            for future in wait(queued, 1, FIRST_COMPLETED).done:
                unit = queued.pop(future)
                try:
                    reason = future.result()
                except died:
                    reason = f"{unit.path}: each worker that tried it crashed or was killed"
                if reason:
                    failed[unit.key] = Skipped(unit.path.name, reason, str(unit.path))
                left -= sizes.pop(unit.key)
            begun = sum(sizes.get(key, 0) * share for key, share in job.store.progress().items())
            bar.set_postfix_str(f"{len(units) - len(sizes)}/{len(units)} recordings", refresh=False)
            bar.update(min(total - left + round(begun), total) - bar.n)
    return failed
