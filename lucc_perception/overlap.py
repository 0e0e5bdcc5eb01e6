"""Reading and writing on threads of their own, while the networks run."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield the items in lists, of which only the last may be shorter than `size`."""
    source = iter(items)
    while batch := list(islice(source, size)):
        yield batch


def held_back(items: Iterable[Item], count: int) -> Iterator[Item]:
    """Yield each item only once `count` later ones have been made, or all."""
    waiting: deque[Item] = deque()
    for item in items:
        waiting.append(item)
        if len(waiting) > count:
            yield waiting.popleft()
    yield from waiting


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, making the next while the caller works on one. Errors come in their turn."""
    source = iter(items)
    with ThreadPoolExecutor(1, "reader") as reader:
        coming = reader.submit(list, islice(source, 1))
        while ready := coming.result():
            coming = reader.submit(list, islice(source, 1))
            yield ready.pop()


class WriteBehind:
    """Runs one task at a time. Its error is raised by the next `start`, or as the block ends."""

    def __init__(self) -> None:
        self._writer = ThreadPoolExecutor(1, "writer")
        self._latest: Future[object] | None = None

    def __enter__(self) -> "WriteBehind":
        return self

    def start(self, task: Callable[..., object], *arguments: object) -> None:
        """Wait for the task before, and begin this one."""
        if self._latest:
            self._latest.result()
        self._latest = self._writer.submit(task, *arguments)

    def __exit__(self, failure: object, *_: object) -> None:
        self._writer.shutdown()
        if self._latest and not failure:
            self._latest.result()
