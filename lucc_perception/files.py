"""Writing files atomically, and telling when files have changed."""

import hashlib
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def files_fingerprint(paths: Iterable[Path]) -> str:
    """Return what changes when a file is added, removed or rewritten, without reading any."""
    facts = sorted((str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `target` if the block ends without an error."""
    target.parent.mkdir(parents=True, exist_ok=True)
    # The suffix stays, because several writers pick their format by it.
    scratch = target.with_name(f".{uuid.uuid4().hex}.partial{target.suffix}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
