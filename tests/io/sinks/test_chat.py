"""Bodies, chat services, and an event that a receiver refuses.

Each mock refuses as its service documents: an empty or a long text, and too many messages.
"""

import json
import time
from contextlib import suppress

import pytest
from reactivex import operators as ops

from rxtrading import (
    Health,
    ParameterError,
    Row,
    ServiceError,
    Signal,
    StepError,
    Tick,
    bars,
    checkpoint,
    from_iterable,
    live,
    monitor,
    post,
    read_ticks,
)
from rxtrading.io.sinks import webhook
from tests.io.sinks.receiver import receiver
from tests.support import SAMPLE, cli, collect, wait_until

BUY = Signal("ACME", 10**18, "buy")
TICKS = [Tick("A", second * 10**9, float(second)) for second in range(1, 6)]


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(webhook, "_FIRST_PAUSE", 0.001)


def slack(body):
    return (200, {}, "ok") if body.get("text") or body.get("blocks") else (400, {}, "no_text")


def discord(body):
    if not (body.get("content") or body.get("embeds")):
        return 400, {}, json.dumps({"message": "Cannot send an empty message", "code": 50006})
    if len(body.get("content", "")) > 2000:
        return 400, {}, json.dumps({"message": "Invalid Form Body", "code": 50035})
    return 204, {}


def telegram(body):
    text = body.get("text", "")
    problem = (
        (not text and "message text is empty")
        or (len(text.encode("utf-16-le")) > 2 * 4096 and "message is too long")
        or (str(body.get("chat_id")) != "-42" and "chat not found")
    )
    refusal = {"ok": False, "error_code": 400, "description": f"Bad Request: {problem}"}
    return (400, {}, json.dumps(refusal)) if problem else (200, {}, json.dumps({"ok": True}))


SERVICES = {
    "slack": {"judge": slack, "path": "/services/T0/B0/SECRET"},
    "discord": {"judge": discord, "path": "/api/webhooks/1/SECRET"},
    "telegram": {"judge": telegram, "path": "/bot1:SECRET/sendMessage?chat_id=-42"},
}


def sent(service, body, *events, answers=()):
    with receiver(*answers, **SERVICES[service]) as hook:
        collect(from_iterable(events).pipe(post(hook.url, body)))
    return hook.taken


@pytest.mark.parametrize(
    ("service", "body"),
    [
        ("slack", {"text": "ACME: buy", "mrkdwn": False}),
        ("discord", {"content": "ACME: buy", "allowed_mentions": {"parse": []}}),
        ("telegram", {"chat_id": "-42", "text": "ACME: buy"}),
    ],
)
def test_a_template_a_text_and_a_dict_each_make_a_message(service, body):
    for given in "{symbol}: {side}", lambda it: f"{it.symbol}: {it.side}", lambda _: body:
        assert sent(service, given, BUY) == [body]


@pytest.mark.parametrize(
    ("service", "reply"),
    [("slack", "no_text"), ("discord", "an empty message"), ("telegram", "text is empty")],
)
def test_with_no_body_each_refuses_and_its_reply_is_shown(service, reply):
    with pytest.raises(ServiceError, match=f"400 Bad Request .*{reply}"):
        sent(service, None, BUY)


@pytest.mark.parametrize("service", ["discord", "telegram"])
@pytest.mark.parametrize("letter", "x_📈")
def test_a_long_message_is_cut_to_what_the_service_takes(service, letter):
    (body,) = sent(service, "{note}", Row(note=letter * 5000))
    assert body.get("content", body.get("text")).endswith("…")


def test_an_events_text_stays_text():
    event = Row(symbol="<!channel> & @everyone *BRK_B* [a](b)")
    assert sent("slack", "{symbol}", event)[0]["text"].startswith("&lt;!channel&gt; &amp; @")
    assert sent("discord", "{symbol}", event)[0]["content"].endswith(r"\*BRK\_B\* \[a](b)")
    assert sent("telegram", "{symbol}", event)[0] == {"chat_id": "-42", "text": event.symbol}


def test_a_template_formats_numbers_times_and_what_is_missing():
    event = Row(symbol="A", time=10**18, close=1.239, rsi=None)
    (body,) = sent("telegram", "{time} {close:.2f} {rsi:.1f} {{}}", event)
    assert body["text"] == "2001-09-09T01:46:40.000+00:00 1.24 - {}"


@pytest.mark.parametrize(
    ("service", "headers", "reply", "seconds"),
    [
        ("slack", {"Retry-After": "0.2"}, "rate_limited", "0.2"),
        ("discord", {"Retry-After": "0.2"}, '{"retry_after": 200, "global": false}', "0.2"),
        ("discord", {}, '{"retry_after": 0.15, "global": false}', "0.15"),
        ("telegram", {}, '{"ok": false, "parameters": {"retry_after": 0.1}}', "0.1"),
    ],
)
def test_a_rate_limit_is_waited_out(service, headers, reply, seconds, caplog):
    began = time.monotonic()
    assert len(sent(service, "{side}", BUY, answers=[(429, headers, reply)])) == 1
    assert time.monotonic() - began >= float(seconds)
    assert f"trying again in {seconds} s" in caplog.text


def test_mistakes_in_a_body_are_named():
    url = "http://127.0.0.1:1/"
    for mistake, cause in [
        (lambda: post(url, {"text": "hi"}), "a function of the event"),
        (lambda: post(url, '{"text": "{side}"}'), "no field's name"),
        (lambda: post(url, "{symbol.__class__}"), "no field's name"),
        (lambda: post(url, "{side"), "a template is"),
        (lambda: post(f"{url}bot1:a/sendMessage", "hi"), "chat_id"),
        (lambda: read_ticks(SAMPLE).pipe(bars(), post(url, "{clsoe}")), "clsoe.*close"),
    ]:
        with pytest.raises(ParameterError, match=cause):
            mistake()
    for body in (lambda it: it.price), (lambda _: {"x": float("nan")}):
        with pytest.raises(StepError, match="the body of post"):
            sent("slack", body, BUY)


def test_a_reply_is_shown_short_and_plain_and_without_the_urls_secrets():
    page = "Cannot POST /SECRET?key=SECRET \x1b[31m\n" + "x" * 10_000
    with receiver((400, {}, page)) as hook, pytest.raises(ServiceError) as raised:
        collect(from_iterable([BUY]).pipe(post(hook.url)))
    assert r"Cannot POST /***?key=*** \x1b[31m xx" in str(raised.value)
    assert len(str(raised.value)) < 450


@pytest.mark.parametrize("every", ["0s", "1h"])
@pytest.mark.parametrize("is_live", [False, True])
def test_a_refused_event_is_set_aside_and_the_next_run_goes_on(is_live, every, tmp_path):
    def run(feed):
        source = live(lambda: feed) if is_live else read_ticks(tmp_path / "ticks.csv")
        saving = checkpoint(tmp_path / "saved", every=every), monitor(health)
        collect(source.pipe(post(hook.url), *saving))

    rows = "".join(f"A,2026-03-02T10:00:0{price},{price}\n" for price in range(1, 6))
    (tmp_path / "ticks.csv").write_text(f"symbol,time,price\n{rows}")
    health, refused = Health(), tmp_path / "saved" / "refused.jsonl"
    with receiver(judge=lambda it: (400, {}, "unlucky") if it["price"] == 3 else (204, {})) as hook:
        with pytest.raises(
            ServiceError, match=r"\(unlucky\). The event is kept in .*refused.jsonl"
        ):
            run(TICKS)
        run([])  # the feed does not give its ticks again
    assert list({body["id"]: body["price"] for body in hook.taken}.values()) == [1, 2, 4, 5]
    (kept,) = map(json.loads, refused.read_text().splitlines())
    assert kept["event"]["price"] == 3 and "unlucky" in kept["reply"]
    assert health.drops["refused before, and kept in refused.jsonl"] == 1


def test_a_mended_body_applies_to_the_events_that_waited(tmp_path):
    with receiver(**SERVICES["slack"]) as hook:
        with pytest.raises(ServiceError, match="no_text"):
            collect(live(lambda: TICKS).pipe(post(hook.url), checkpoint(tmp_path)))
        mended = post(hook.url, lambda tick: {"text": str(tick.time // 10**9)})
        collect(live(list).pipe(mended, checkpoint(tmp_path)))
    assert [body["text"] for body in hook.taken] == ["2", "3", "4", "5"]


@pytest.mark.parametrize("status", [401, 403, 404, 410])
def test_a_fault_of_the_url_sets_nothing_aside(status, tmp_path):
    with receiver((status, {})) as hook:
        for feed in TICKS, []:
            with suppress(ServiceError):
                collect(live(feed.copy).pipe(post(hook.url), checkpoint(tmp_path)))
    assert [body["price"] for body in hook.taken] == [1, 2, 3, 4, 5]
    assert not (tmp_path / "refused.jsonl").exists()


def test_what_one_receiver_refuses_still_goes_to_another(tmp_path):
    with receiver((400, {})) as first, receiver((503, {}), (404, {})) as second:
        for _ in range(3):
            with suppress(ServiceError):
                sinks = post(first.url), post(second.url), checkpoint(tmp_path)
                collect(live(TICKS.copy).pipe(*sinks))
    assert [len({body["id"] for body in it.taken}) for it in (first, second)] == [4, 5]


def test_a_live_run_that_catches_up_waits_for_its_receiver():
    def beating():
        yield from TICKS
        wait_until(lambda: len(hook.taken) == 5)

    with receiver() as hook:
        collect(live(beating).pipe(post(hook.url, max_waiting=1), ops.take(5)))
    assert [body["price"] for body in hook.taken] == [1, 2, 3, 4, 5]


def test_the_command_line_takes_a_template():
    with receiver(**SERVICES["discord"]) as hook:
        done = cli("run", SAMPLE, "--post", hook.url, "--post-text", "{symbol} {side}")
        wrong = cli("run", SAMPLE, "--post", hook.url, "--post-text", "{sdie}")
    rows = [line.split(",") for line in done.stdout.splitlines()[1:]]
    assert [body["content"] for body in hook.taken] == [f"{row[0]} {row[2]}" for row in rows] != []
    assert wrong.returncode and "'sdie'" in wrong.stderr
    assert "needs --post" in cli("run", SAMPLE, "--post-text", "{side}").stderr
