"""The hand-over between the executor and the worker thread."""

import threading
from collections.abc import Callable
from itertools import zip_longest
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
        self._items: dict[Key, list[Item]] = {}
        self._replaced: set[Key] = set()
        self._fetching: set[Key] = set()
        self._changed = threading.Condition()
        self._closed = False

    def wants(self, key: Key) -> bool:
        """Tell whether a key's next item stands a chance of being served."""
        with self._changed:
            return key not in self._replaced or key in self._fetching

    def put(self, key: Key, item: Item, backlog: int = 0) -> bool:
        """Store an item, and tell whether it replaced one that was never served.

        Up to `backlog` items may wait before it. The oldest stay, so that they have no gap.
        """
        with self._changed:
            items = self._items.setdefault(key, [])
            if replaced := len(items) > backlog or key in self._replaced:
                self._replaced.add(key)
                items.pop()
            items.append(item)
            self._fetching.discard(key)
            self._changed.notify_all()
        return replaced

    def take_backlog(self) -> list[list[tuple[Key, Item]]]:
        """Remove all but each key's newest item, as batches in which no key comes twice."""
        with self._changed:
            rows = [[(key, item) for item in items[:-1]] for key, items in self._items.items()]
            self._items = {key: items[-1:] for key, items in self._items.items()}
        return [list(filter(None, batch)) for batch in zip_longest(*rows)]

    def take(
        self,
        is_cheap: Callable[[Key, Item], bool] = lambda *_: True,
        is_outdated: Callable[[Key, Item], bool] = lambda *_: False,
    ) -> tuple[list[tuple[Key, Item]], bool]:
        """Wait for items and remove some; none once closed. Tell if the taker is behind.

        It is when an item that waits has replaced another. It then gets one costly item for each
        stream at most, so that the cheap ones do not wait long.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._items or self._closed)
            keys = [] if self._closed else list(self._items)[: self._at_once]
            behind = bool(self._replaced)
            self._fetch({key for key in keys if is_outdated(key, self._items[key][-1])})
            costly = [key for key in keys if behind and not is_cheap(key, self._items[key][0])]
            taken = [(key, self._pop(key)) for key in keys if key not in costly[self._streams :]]
            if served := self._replaced - self._items.keys():
                self._replaced -= served
                self._wake()
            return taken, behind

    def _pop(self, key: Key) -> Item:
        oldest, *later = self._items.pop(key)
        if later:
            self._items[key] = later
        return oldest

    def _fetch(self, keys: set[Key]) -> None:
        if keys:
            self._fetching |= keys
            self._wake()
            self._changed.wait_for(lambda: not self._fetching & keys, _FETCH_SECONDS)
            self._fetching -= keys

    def close(self) -> None:
        """Wake the taker for good."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()
