"""FIX messages for tests, encoded by simplefix and so independent of our reader."""

from datetime import UTC, date, datetime, timedelta

import simplefix

MAP = "Symbol,GICS Sector\nIBM,Technology\nSUNW,Technology\nXOM,Energy\n"
# Eleven weekdays on which New York opens at 13:30 UTC.
DAYS = [date(2024, 10, 7) + timedelta(days=day) for day in range(15) if day % 7 < 5]


def message(kind, *fields, version="FIX.4.2"):
    built = simplefix.FixMessage()
    for tag, value in [(8, version), (35, kind), *fields]:
        built.append_pair(tag, value)
    return built.encode()


def order(symbol, shares, time, *more, id="1", sender="DESK", version="FIX.4.2"):
    """A NewOrderSingle. `time` is FIX text, or nanoseconds."""
    if isinstance(time, int):
        moment = datetime.fromtimestamp(time // 10**9, UTC)
        time = f"{moment:%Y%m%d-%H:%M:%S}.{time // 10**6 % 1000:03}"
    head = [(49, sender), (56, "BROKER"), (34, 1), (52, time), *more, (11, id), (21, 1)]
    body = [(55, symbol), (54, 1), (60, time), (38, shares), (40, 1)]
    return message("D", *head, *body, version=version)


def at_the_open(totals, days=DAYS):
    """A log with one IBM order in slice 0 of each day."""
    pairs = zip(totals, days, strict=False)
    return b"".join(order("IBM", total, f"{day:%Y%m%d}-13:30:05") + b"\n" for total, day in pairs)
