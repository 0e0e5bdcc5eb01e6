"""The hand-over between the executor and the worker threads."""

import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")


class Mailbox(Generic[Key, Item]):
    """Holds the newest item of each key. The key that has waited longest is served first.

    Args:
        at_once: How many items a `take` removes at most.
        streams: How many items are worked on side by side, by one taker or by several.

    """

    def __init__(self, at_once: int = 1, streams: int = 1) -> None:
        self._at_once, self._streams = at_once, streams
        self._items: dict[Key, Item] = {}
        self._replaced: set[Key] = set()
        self._taken: set[Key] = set()
        self._passed_over: list[Key] = []
        self._changed = threading.Condition()
        self._closed = False

    def put(self, key: Key, item: Item) -> bool:
        """Store an item, and tell whether it replaced one that was never served."""
        with self._changed:
            if replaced := key in self._items:
                self._replaced.add(key)
            self._items[key] = item
            self._changed.notify()
        return replaced

    def take(
        self, is_cheap: Callable[[Key, Item], bool] = lambda *_: True
    ) -> tuple[list[tuple[Key, Item]], bool]:
        """Wait for items and remove some; none once closed. Tell if the taker is behind.

        It is when an item that waits has replaced another. It then gets one costly item for each
        stream at most, so that the cheap ones do not wait long. Until a key is given back, nobody
        gets its next item.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._items.keys() - self._taken or self._closed)
            keys = [] if self._closed else [key for key in self._items if key not in self._taken]
            behind = bool(self._replaced)
            costly = [key for key in keys if behind and not is_cheap(key, self._items[key])]
            keys = [key for key in keys if key not in costly[self._streams :]][: self._at_once]
            self._replaced.difference_update(keys)
            self._taken.update(keys)
            self._passed_over = costly[2 * self._streams :]
            return [(key, self._items.pop(key)) for key in keys], behind

    def give_back(self, keys: Iterable[Key]) -> None:
        """Say that these keys' items are done."""
        with self._changed:
            self._taken.difference_update(keys)
            self._changed.notify_all()

    def must_wait(self, key: Key) -> bool:
        """Tell whether a key has an item that is not among the next to be taken."""
        with self._changed:
            later = list(self._items)[max(self._at_once, self._streams) :]
            return key in self._passed_over or key in later

    def close(self) -> None:
        """Wake the takers for good."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
