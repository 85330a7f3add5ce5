"""A matcher with the whole input before it: it lists every way to read a pattern, then checks each.

It shares no code with the real one. Patterns are nested tuples, times count seconds and never go
back, and a condition is a function of the event, the steps taken before it and the one before.
"""

from itertools import product
from math import inf
from typing import NamedTuple


class Ban(NamedTuple):
    """No event from `first` to `last` may meet `condition`, unless one that meets `lift` came."""

    condition: object
    first: int
    once: bool = False
    lift: object = None
    absence: bool = False
    expiry: float = inf
    last: float = inf


class Reading(NamedTuple):
    place: int  # the first event that is still free
    since: int | None
    taken: tuple = ()  # (index, name)
    claims: tuple = ()  # (condition, index, what it must give)
    closed: tuple = ()
    inherited: tuple = ()  # open bans from before the part being read
    fresh: tuple = ()  # open bans that the part itself raised
    waited: tuple = ()  # for each quiet period, the first event after it


def matches(pattern, events, skip="none", flush=False):
    """Each match as (the index of the event that reveals it, its end, its (index, name) pairs)."""
    found = []
    for start in range(len(events)):
        for reading in _read(pattern, events, start, None, (), "relaxed"):
            taken = tuple(sorted(reading.taken, key=lambda pair: pair[0]))
            known = taken and taken[0][0] == start and _verify(reading, taken, events)
            if known and (flush or known[0] < len(events)):
                found.append((*known, taken[-1][0], start, -len(taken), taken))
    kept, ruled_out, reported = [], set(), set()
    for index, phase, end, last, start, _, taken in sorted(found):
        if start not in ruled_out and (index, phase, taken) not in reported:
            kept.append((index, end, taken))
            reported.add((index, phase, taken))
            named = [at for at, name in taken if name == skip.partition(":")[2]] or [0]
            ruled_out |= {
                "none": set(),
                "to_next": {start},
                "past_last": set(range(last + 1)),
                "to_first": set(range(named[0])),
                "to_last": set(range(named[-1])),
            }[skip.partition(":")[0]]
    return kept


def _verify(reading, taken, events):
    """`None` if the reading is false; else when it is known, in which phase, and its end."""

    def holds(condition, index):
        before = [(name, events[at]) for at, name in taken if at < index]
        return bool(condition(events[index], before, events[index - 1] if index else None))

    if any(holds(condition, at) != wanted for condition, at, wanted in reading.claims):
        return None
    by_clock, by_event = 0, 1
    moments = [(taken[-1][0], by_event), *((index, by_clock) for index in reading.waited)]
    lifted = []
    for ban in reading.closed + reading.inherited + reading.fresh:
        moment = (len(events), by_clock)
        for index in range(ban.first, min(ban.last + 1, len(events))):
            if events[index].second > ban.expiry:
                moment = (index, by_clock)
                break
            lift = ban.lift and holds(ban.lift, index)
            if not lift and holds(ban.condition, index):
                return None
            if lift or ban.once:
                moment = (index, by_event)
                break
        if ban.last == inf:
            lifted.append((moment, ban))
    known = max(moments + [moment for moment, _ in lifted])
    ends = [
        ban.expiry
        for moment, ban in lifted
        if moment == known and known[1] == by_clock and ban.absence and ban.expiry < inf
    ]
    return *known, max(ends, default=reading.since)


def _close(bans, last):
    return tuple(ban._replace(last=last) for ban in bans)


def _followed(head, tail):
    """One reading and then another, which was given all of the first's open bans."""
    untouched = bool(tail.inherited)
    return Reading(
        tail.place,
        tail.since,
        head.taken + tail.taken,
        head.claims + tail.claims,
        head.closed + tail.closed,
        head.inherited if untouched else (),
        (head.fresh if untouched else ()) + tail.fresh,
        head.waited + tail.waited,
    )


def _read(pattern, events, place, since, bans, contiguity):
    def read(part, contiguity=contiguity):
        return _read(part, events, place, since, bans, contiguity)

    def after(head, part, contiguity, extra=()):
        head = head._replace(fresh=head.fresh + extra)
        open_bans = head.inherited + head.fresh
        for tail in _read(part, events, head.place, head.since, open_bans, contiguity):
            yield _followed(head, tail)

    match pattern:
        case "step", name, condition:
            for at in range(place, len(events))[: 1 if contiguity == "strict" else None]:
                if condition.possible(events[at]):
                    passed = range(place, at) if contiguity == "relaxed" else ()
                    claims = (condition, at, True), *((condition, k, False) for k in passed)
                    yield Reading(
                        at + 1, events[at].second, ((at, name),), claims, _close(bans, at)
                    )
        case "then", first, second, between, None:
            for head in read(first):
                yield from after(head, second, between)
        case "then", first, second, between, length:
            yield from read(("then", first, ("since", second, length), between, None))
        case "no", first, condition, between, None:
            for head in read(first):
                ban = Ban(condition, head.place, between == "strict", absence=True)
                yield head._replace(fresh=(*head.fresh, ban))
        case "no", first, condition, _, length:
            for head in read(first):
                end = head.since + length
                quiet = [k for k in range(head.place, len(events)) if events[k].second <= end]
                free = head.place + len(quiet)
                claims = head.claims + tuple((condition, k, False) for k in quiet)
                closed = head.closed + _close(head.inherited + head.fresh, free - 1)
                yield Reading(free, end, head.taken, claims, closed, waited=(*head.waited, free))
        case "or", first, second:
            yield from read(first)
            yield from read(second)
        case "and", first, second:
            inner = "relaxed" if contiguity == "strict" else contiguity
            for one, other in product(read(first, inner), list(read(second, inner))):
                if contiguity != "strict" or min(one.taken + other.taken)[0] == place:
                    joined = [a + b for a, b in zip(one[2:], other[2:], strict=True)]
                    yield Reading(max(one.place, other.place), max(one.since, other.since), *joined)
        case ("within" | "since") as kind, body, length:
            for each in read(body):
                origin = since if kind == "since" else None
                if origin is None and each.taken:
                    origin = events[min(each.taken)[0]].second
                deadline = inf if origin is None else origin + length
                if not each.taken or each.since <= deadline:
                    capped = (b._replace(expiry=min(b.expiry, deadline)) for b in each.fresh)
                    yield each._replace(fresh=tuple(capped))
        case "times", body, least, most, between, greedy, until:
            heads, done = [Reading(place, since, inherited=bans)], 0
            while heads:
                gap, longer = between if done else contiguity, []
                for head in heads:
                    if done >= least and greedy and done != most:
                        ban = Ban(body[2], head.place, gap == "strict", until)
                        yield head._replace(fresh=(*head.fresh, ban))
                    elif done >= least:
                        yield head
                    if done != most:
                        longer += after(head, body, gap, (Ban(until, head.place),) if until else ())
                heads, done = longer, done + 1
