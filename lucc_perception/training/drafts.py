"""Weights reach their folder only once all of their training has succeeded."""

import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from lucc_perception.errors import LuccError
from lucc_perception.files import make_private_folder
from lucc_perception.model_store import ModelStore

_INTERRUPTS = (signal.SIGINT, signal.SIGTERM)


class DraftStore(ModelStore):
    """Its files have a suffix that `--weights` never reads, in case the process is killed."""

    def own_path(self, stage: str) -> Path:
        """Return the draft of a stage."""
        return self.weights / f"{stage}.draft"


@contextmanager
def _folder(path: Path) -> Iterator[None]:
    """Make a folder, and take it away again if it is new and stays empty."""
    new = not path.exists()
    make_private_folder(path)
    try:
        yield
    finally:
        if new and not any(path.iterdir()):
            path.rmdir()


@contextmanager
def drafted(out: ModelStore, *starts: ModelStore) -> Iterator[ModelStore]:
    """Yield a store to train into, whose files move to `out` if the block ends without an error.

    Each stage begins as a copy from the first of `starts` that has it.
    """
    with _folder(out.weights), TemporaryDirectory(prefix=".draft-", dir=out.weights) as folder:
        draft = DraftStore(Path(folder), out.backbones)
        for start in reversed(starts):
            for file in start.weights.glob("[!.]*.safetensors"):
                shutil.copyfile(file, draft.own_path(file.stem))
        try:
            yield draft
        except LuccError as error:  # the drafts are gone by the time it is read
            message = str(error)
            for file in draft.weights.glob("*.draft"):
                message = message.replace(str(file), str(out.own_path(file.stem)))
            raise LuccError(message) from error
        # An interrupt between two of these renames would leave a mix of old and new.
        handlers = [signal.signal(number, signal.SIG_IGN) for number in _INTERRUPTS]
        try:
            for file in sorted(draft.weights.glob("*.draft")):
                file.replace(out.own_path(file.stem))
        finally:
            for number, handler in zip(_INTERRUPTS, handlers, strict=True):
                signal.signal(number, handler)
