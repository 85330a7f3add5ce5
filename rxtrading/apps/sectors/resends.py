"""The orders of a day that have been seen, by which one that is sent again is known."""

from collections.abc import Sequence
from typing import Any

from rxtrading.apps.sectors.records import Order, SenderFor

REMEMBERED_ORDERS = 500_000


class SeenOrders:
    """Keys of orders. Ids are unique only within a day, so another day's keys have a prefix."""

    def __init__(self) -> None:
        self._seen: set[str] = set()  # two generations, so that a day's ids stay bounded
        self._seen_before: set[str] = set()
        self.copies: set[str] = set()
        """The seen keys that were marked as possible duplicates."""
        self._of_any_client: set[str] = set()  # from state of version 1, whose keys had no client
        # Only a possible duplicate is looked for among the others, so these need no keys till then.
        self._senders: list[Any] = []
        self._ids: list[Any] = []

    def add_originals(self, senders: Sequence[Any], ids: Sequence[Any]) -> None:
        """Remember orders of the current day that are not marked as possible duplicates."""
        self._senders += senders
        self._ids += ids
        if len(self._seen) + len(self._ids) >= REMEMBERED_ORDERS:
            self._make_keys()

    def add(self, order: Order, day_prefix: str) -> None:
        if not (day_prefix or order.possible_duplicate):
            return self.add_originals([order.sender], [order.id])
        self._make_keys()
        self._add(key := day_prefix + key_of(order.sender, order.id))
        if order.possible_duplicate:
            self.copies.add(key)

    def is_resend(self, order: Order, day_prefix: str) -> bool:
        key = day_prefix + key_of(order.sender, order.id)
        if not order.possible_duplicate:
            return key in self.copies
        self._make_keys()
        without_client = key.rpartition("\x01")[0] if type(order.sender) is SenderFor else key
        return (
            key in self._seen or key in self._seen_before or without_client in self._of_any_client
        )

    def begin_day(self, day_prefix: str) -> None:
        """Forget the keys of all days but the new one, whose early orders stay known."""
        self._seen, self.copies = (
            {key.removeprefix(day_prefix) for key in keys if key.startswith(day_prefix)}
            for keys in (self._seen | self._seen_before, self.copies)
        )
        self._seen_before, self._of_any_client, self._senders, self._ids = set(), set(), [], []

    def save(self) -> list[list[str]]:
        self._make_keys()
        return list(map(sorted, (self._seen, self._seen_before, self.copies, self._of_any_client)))

    def restore(self, keys: list[list[str]]) -> None:
        self._seen, self._seen_before, self.copies, self._of_any_client = map(set, keys)

    def _make_keys(self) -> None:
        keys = map(key_of, self._senders, self._ids)
        if len(self._seen) + len(self._ids) <= REMEMBERED_ORDERS:
            self._seen.update(keys)
        for key in keys:
            self._add(key)
        self._senders, self._ids = [], []

    def _add(self, key: str) -> None:
        if len(self._seen) >= REMEMBERED_ORDERS:
            self._seen_before, self._seen = self._seen, set()
            self.copies &= self._seen_before
        self._seen.add(key)


def key_of(sender: Any, order_id: Any) -> str:
    key = f"{sender}\x01{order_id}"
    return f"{key}\x01{sender.client}" if type(sender) is SenderFor else key
