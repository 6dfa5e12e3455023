"""A forked child has only the thread that forked, so a lock that another one held would never be released."""

import os
import weakref
from typing import Any, Protocol


class _Locked(Protocol):
    _lock: Any

    def _abandon(self) -> None:
        """Called in the child if another thread held the lock, and may have left the object half changed."""


_watched: weakref.WeakSet[_Locked] = weakref.WeakSet()
watch, forget = _watched.add, _watched.discard


def _abandon_what_was_in_use() -> None:
    for each in list(_watched):
        if each._lock.acquire(blocking=False):
            each._lock.release()
        else:
            each._abandon()


os.register_at_fork(after_in_child=_abandon_what_was_in_use)
