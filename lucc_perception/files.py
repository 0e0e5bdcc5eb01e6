"""Writing files so that a reader sees all of one or none of it."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
