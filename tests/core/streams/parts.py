"""A source with given batches, and operators such as a user writes."""

from dataclasses import replace

import reactivex as rx

from rxtrading.core.schema import TICKS
from rxtrading.core.streams.source import Reader, source

NEW_YORK = replace(TICKS, timezone="America/New_York")


class Given(Reader):
    signature = "given()"

    def __init__(self, bursts):
        self.bursts, self.position = bursts, 0

    def read(self):
        for burst in self.bursts[self.position :]:
            if isinstance(burst, Exception):
                raise burst
            self.position += 1
            yield burst

    def save(self):
        return self.position

    def restore(self, state):
        self.position = state


def given(*bursts, schema=TICKS):
    return source(lambda: Given(bursts), schema)


def pass_through(source):
    return rx.create(lambda observer, scheduler: source.subscribe(observer, scheduler=scheduler))


def dropping_the_scheduler(source):
    def subscribe(observer, _scheduler):
        return source.subscribe(
            lambda event: observer.on_next(event), observer.on_error, observer.on_completed
        )

    return rx.create(subscribe)


def all_but_every_third(source):
    def subscribe(observer, scheduler):
        seen = []

        def on_next(event):
            seen.append(event)
            if len(seen) % 3:
                observer.on_next(event)

        return source.subscribe(
            on_next, observer.on_error, observer.on_completed, scheduler=scheduler
        )

    return rx.create(subscribe)
