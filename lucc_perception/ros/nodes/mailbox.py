"""The hand-over between the executor and the worker threads."""

import threading
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

Key = TypeVar("Key")
Item = TypeVar("Item")

_FETCH_SECONDS = 0.05


class Mailbox(Generic[Key, Item]):
    """Holds the newest item of each key. The key that has waited longest is served first.

    Once a key's item has replaced another, no more of them are wanted until its turn comes.

    Args:
        at_once: How many items a `take` removes at most.
        streams: How many items are worked on side by side.
        wake: Tells the sender that `wants` has changed.

    """

    def __init__(
        self, at_once: int = 1, streams: int = 1, wake: Callable[[], object] = lambda: None
    ) -> None:
        self._at_once, self._streams, self._wake = at_once, streams, wake
        self._items: dict[Key, Item] = {}
        self._replaced: set[Key] = set()
        self._fetching: set[Key] = set()
        self._taken: set[Key] = set()
        self._changed = threading.Condition()
        self._closed = False

    def wants(self, key: Key) -> bool:
        """Tell whether a key's next item stands a chance of being served."""
        with self._changed:
            return key not in self._replaced or key in self._fetching

    def put(self, key: Key, item: Item) -> bool:
        """Store an item, and tell whether it replaced one that was never served."""
        with self._changed:
            if replaced := key in self._items:
                self._replaced.add(key)
            self._items[key] = item
            self._fetching.discard(key)
            self._changed.notify_all()
        return replaced

    def take(
        self,
        is_cheap: Callable[[Key, Item], bool] = lambda *_: True,
        is_outdated: Callable[[Key, Item], bool] = lambda *_: False,
    ) -> tuple[list[tuple[Key, Item]], bool]:
        """Wait for items and remove some; none once closed. Tell if the taker is behind.

        It is when an item that waits has replaced another. It then gets one costly item for each
        stream at most, so that the cheap ones do not wait long. Until a key is given back, nobody
        gets its next item.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._items.keys() - self._taken or self._closed)
            free = [] if self._closed else [key for key in self._items if key not in self._taken]
            keys, behind = free[: self._at_once], bool(self._replaced)
            self._taken.update(keys)
            self._fetch({key for key in keys if is_outdated(key, self._items[key])})
            costly = [key for key in keys if behind and not is_cheap(key, self._items[key])]
            self._taken.difference_update(costly[self._streams :])
            taken = [(key, self._items.pop(key)) for key in keys if key in self._taken]
            if served := self._replaced - self._items.keys():
                self._replaced -= served
                self._wake()
            return taken, behind

    def _fetch(self, keys: set[Key]) -> None:
        if keys:
            self._fetching |= keys
            self._wake()
            self._changed.wait_for(lambda: not self._fetching & keys, _FETCH_SECONDS)
            self._fetching -= keys

    def give_back(self, keys: Iterable[Key]) -> None:
        """Say that these keys' items are done."""
        with self._changed:
            self._taken.difference_update(keys)
            self._changed.notify_all()

    def close(self) -> None:
        """Wake the takers for good."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
