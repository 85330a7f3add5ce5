"""Orders, and their totals by sector."""

from typing import NamedTuple, Self

from rxtrading.core.records import readable
from rxtrading.core.schema import Field, record_schema
from rxtrading.core.state.plain import saved_as


@saved_as("SenderFor")
class SenderFor(str):
    """A sender's name, with the client that it sent for (OnBehalfOfCompID, 115).

    Programs unpack an `Order` into six values and compare its sender, so this holds the client.
    """

    client: str

    def __new__(cls, sender: str, client: str = "") -> Self:
        name = super().__new__(cls, sender)
        name.client = client
        return name

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return str(self), self.client


@saved_as("Order")
class Order(NamedTuple):
    """A new order. The last three fields serve to recognise an order that is sent again.

    `symbol` is FIX field 55, `time` 60, `shares` 38, `sender` 49, `id` 11 and `possible_duplicate`
    43. Where the message names a client (115), that is `sender.client`.
    """

    symbol: str
    time: int
    shares: float
    sender: str = ""
    id: str = ""
    possible_duplicate: bool = False

    def __repr__(self) -> str:
        return readable(self)


@saved_as("SectorSlice")
class SectorSlice(NamedTuple):
    """The shares ordered in one sector during one slice of the day, and what is normal.

    `time` is the slice's start, and `slice` its number in the day, from 0. `mean` is `None`
    without an earlier day, and `stdev` without two. Both are of the same slice on earlier trading
    days, and `stdev` is a sample's. `alert` says whether `shares` passed the threshold.
    """

    sector: str
    time: int
    slice: int
    shares: float
    mean: float | None
    stdev: float | None
    alert: bool

    def __repr__(self) -> str:
        return readable(self)


_SHARES = Field("shares", "any", "size")  # whole shares stay integers
ORDERS = record_schema(Order, _SHARES)
SECTOR_SLICES = record_schema(SectorSlice, _SHARES, Field("mean", role="size"))
