"""In-process publish/subscribe without retention, so that no stale event can be replayed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


class EventPublisher[T]:
    """A source of events. Subscribers run on the publishing thread."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[T], object]] = []

    def publish_event(self, event: T) -> None:
        """Pass `event` to every current subscriber."""
        for subscriber in self._subscribers.copy():
            subscriber(event)

    @contextmanager
    def register_subscriber(self, subscriber: Callable[[T], object]) -> Iterator[None]:
        """Call `subscriber` with each event that is published while the block runs."""
        self._subscribers.append(subscriber)
        try:
            yield
        finally:
            self._subscribers.remove(subscriber)
