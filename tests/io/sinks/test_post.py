import logging
import socket
import time
import traceback
from email.utils import formatdate

import pytest
from reactivex import operators as ops

from rxtrading import (
    ParameterError,
    Row,
    ServiceError,
    Signal,
    Tick,
    checkpoint,
    from_iterable,
    post,
    read_ticks,
)
from rxtrading.core.streams.feed import Feed
from rxtrading.io.sinks import webhook
from tests.io.sinks.receiver import receiver
from tests.support import SAMPLE, collect, wait_until

SIGNALS = [Signal("A", second * 10**9, "buy") for second in range(5)]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(webhook, "_FIRST_PAUSE", 0.001)


def send(events, url, **options):
    return collect(from_iterable(events).pipe(post(url, **options)))


def ids_of(events):
    with receiver() as hook:
        send(events, hook.url)
    return [body["id"] for body in hook.taken]


def test_events_arrive_in_order_through_faults_and_are_passed_on():
    with receiver((204, {}), (503, {}), (None, {}), (429, {})) as hook:
        assert send(SIGNALS, hook.url) == SIGNALS
    ids = [body.pop("id") for body in hook.taken]
    assert hook.taken == [
        {"symbol": "A", "time": f"1970-01-01T00:00:0{second}.000+00:00", "side": "buy"}
        for second in range(5)
    ]
    assert [key for _, key, _ in hook.attempts] == [f'"{ids[n]}"' for n in (0, 1, 1, 1, 1, 2, 3, 4)]
    assert hook.attempts[0][2] == "/SECRET?key=SECRET"


def test_an_id_is_the_same_wherever_a_run_begins_and_twins_have_their_own():
    ticks = [Tick("A", 0, 1.0), Tick("B", 0, 1.0), *[Tick("A", 10**9, 1.0)] * 2, Tick("A", 0, 1.0)]
    ids = ids_of(ticks)
    assert len(set(ids)) == 5
    assert ids_of(ticks[2:]) == ids[2:]
    assert len(set(ids_of([Row(x=1), Row(x=1), Row(x=2)]))) == 3


@pytest.mark.parametrize("as_date", [False, True])
@pytest.mark.slow
def test_retry_after_is_respected(as_date):
    then = int(time.time()) + 2
    wait = formatdate(then, usegmt=True) if as_date else "1"
    with receiver((429, {"Retry-After": wait})) as hook:
        send(SIGNALS[:1], hook.url)
    (first, *_), (second, *_) = hook.attempts
    assert second >= (then if as_date else first + 1) - 0.01


@pytest.mark.parametrize(
    ("answers", "attempts", "cause"),
    [
        ([(500, {})] * 9, 3, "answered 500"),
        ([(404, {})], 1, "answered 404 Not Found"),
        ([(302, {"Location": "/SECRET/"})], 1, "answered 302 Found: give the URL"),
        ([(409, {})] * 9, 3, "answered 409"),
        ([(503, {"Retry-After": "Fri, 31 Dec 99999 23:59:59 GMT"})] * 9, 3, "answered 503"),
        ([(None, {})] * 9, 3, "broke off"),
        ([(429, {"Retry-After": "86400"})], 1, "asks for a wait of over 600 s"),
    ],
)
def test_giving_up_is_an_error_that_keeps_the_secret(answers, attempts, cause, caplog):
    caplog.set_level(logging.DEBUG)
    with receiver(*answers) as hook, pytest.raises(ServiceError, match=cause) as raised:
        send(SIGNALS, hook.url.replace("//", "//me:SECRET@"), retries=2)
    assert len(hook.attempts) == attempts
    assert "events were not delivered to http://127.0.0.1:" in caplog.text
    said = traceback.format_exception(raised.value, limit=0)
    assert "SECRET" not in caplog.text + "".join(said)


def test_a_receiver_that_is_silent_or_absent_is_an_error():
    with receiver() as hook, pytest.raises(ServiceError, match="did not answer in time"):
        hook.open.clear()
        send(SIGNALS, hook.url, timeout="50ms", retries=1)
    with socket.socket() as unheard, pytest.raises(ServiceError, match="cannot be reached"):
        unheard.bind(("127.0.0.1", 0))
        send(SIGNALS, f"http://127.0.0.1:{unheard.getsockname()[1]}", retries=1)


def test_a_slow_receiver_stalls_nothing_until_the_queue_is_full():
    passed = []
    with receiver() as hook, pytest.raises(ServiceError, match="4 events wait"):
        hook.open.clear()
        from_iterable(iter(SIGNALS)).pipe(
            post(hook.url, max_waiting=4), ops.do_action(on_error=lambda _: hook.open.set())
        ).subscribe(passed.append)
    assert passed == SIGNALS[:4]
    assert len(hook.taken) == 4


def test_what_take_cuts_short_is_still_delivered():
    with receiver() as hook:
        collect(from_iterable(iter(SIGNALS)).pipe(post(hook.url), ops.take(3)))
    assert len(hook.taken) == 3


def test_saved_state_holds_what_still_waits_and_not_the_url():
    with receiver() as slow, Feed(post(slow.url)) as feed:
        slow.open.clear()
        feed.push(SIGNALS)
        saved = feed.save()
        slow.open.set()
    assert "SECRET" not in str(saved)
    with receiver() as hook, Feed(post(hook.url), saved):
        wait_until(lambda: len(hook.taken) == 5)
    assert hook.taken == slow.taken


def test_a_finished_run_posts_nothing_again(tmp_path):
    with receiver() as hook:
        rare = ops.filter(lambda tick: tick.time % (97 * 10**6) == 0)
        pipeline = read_ticks(SAMPLE).pipe(rare, post(hook.url), checkpoint(tmp_path))
        sent = collect(pipeline) + collect(pipeline)
    assert len(hook.taken) == len(sent) > 0


@pytest.mark.parametrize(
    "url", ["SECRET", "ftp://h/SECRET", "http://h:SECRET", "http:///SECRET", 5]
)
def test_what_is_no_url_is_refused_unquoted(url):
    with pytest.raises(ParameterError) as raised:
        post(url)
    assert "SECRET" not in str(raised.value)


def test_a_date_to_retry_after_is_on_the_receivers_clock():
    headers = {"Date": "Fri, 31 Dec 1999 23:59:00 GMT", "Retry-After": "Fri Dec 31 23:59:30 1999"}
    assert webhook._retry_after(headers) == 30


def test_each_event_is_sent_with_its_own_fields():
    events = [{"a": 1}, {"a": 2, "b": 3}, {"c": 4}]
    with receiver() as hook:
        send(events, hook.url)
    assert [{k: v for k, v in body.items() if k != "id"} for body in hook.taken] == events
