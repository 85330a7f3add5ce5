import bz2
import gzip
import json
import random
from collections import Counter
from pathlib import Path

import pytest
import simplefix

from rxtrading import Health, InputError, Order, StateError, monitor, read_orders
from rxtrading.apps.sectors.fix.decoder import FixDecoder
from rxtrading.core.limits import MAX_LINE_BYTES
from rxtrading.core.streams.saving import resume_from, save_state
from rxtrading.core.streams.scope import Scope
from rxtrading.core.streams.stream import bursts_of
from rxtrading.core.streams.subscribing import scoped
from rxtrading.io.tables import input_file
from tests.apps.sectors.fix import damaged_logs
from tests.apps.sectors.fix_messages import message, order
from tests.engine.tiers import forced
from tests.support import collect, real_data

OPEN = "20241101-13:30:00"
OPEN_NS = 1_730_467_800 * 10**9
GOOD = order("IBM", 100, OPEN)
IBM = Order("IBM", OPEN_NS, 100, "DESK", "1")


def decode(*pieces, check=False):
    scope = Scope()
    decoder = FixDecoder(scope, "test", check)
    orders = [each for piece in pieces for each in decoder.feed(piece)]
    return [*orders, *decoder.finish()], dict(scope.health.drops)


def byte_by_byte(text):
    return [text[at : at + 1] for at in range(len(text))]


SEPARATORS = [b"\x01", b"|", b"^A", b";", b" ", b" | ", b"<SOH>", b"\\001", "␁".encode()]


@pytest.mark.parametrize("separator", SEPARATORS)
@pytest.mark.parametrize("version", ["FIX.4.2", "FIX.4.4"])
@pytest.mark.parametrize("around", [b"%s", b"%s\r\n", b"20241101-13:30:00.123 : %s\n", b'x="%s"\n'])
def test_an_order_is_read_in_every_dress(separator, version, around):
    text = order("IBM", 100, OPEN, version=version).replace(b"\x01", separator)
    assert decode(around % text, check=True) == ([IBM], {})
    assert decode(around % text.removesuffix(separator), check=True) == ([IBM], {})
    assert decode(*byte_by_byte(around % text * 3)) == decode(around % text * 3) == ([IBM] * 3, {})


def test_only_new_order_singles_count():
    fields = (55, "IBM"), (38, 5), (60, OPEN), (58, "35=D")
    assert decode(*(message(kind, *fields) for kind in ("8", "G", "DA")), GOOD) == ([IBM], {})


def test_a_tag_that_ends_like_ours_and_raw_data_that_looks_like_ours_are_passed_over():
    raw = "\x0138=9\x0155=XOM"
    assert decode(order("IBM", 100, OPEN, (138, 7), (354, len(raw)), (355, raw))) == ([IBM], {})


@pytest.mark.parametrize(
    ("text", "after"),
    [(".5", 500_000_000), (".123", 123_000_000), (".000001", 1000), (".000000001999", 1)],
)
def test_a_time_keeps_its_fraction(text, after):
    assert decode(order("IBM", 100, OPEN + text))[0][0].time == OPEN_NS + after


@pytest.mark.parametrize(
    ("text", "shares"), [("100.00", 100), ("0.25", 0.25), ("007", 7), ("0", 0)]
)
def test_a_quantity_may_have_decimals(text, shares):
    (read,), _ = decode(order("IBM", text, OPEN))
    assert (read.shares, type(read.shares)) == (shares, type(shares))


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        *((order("IBM", text, OPEN), "OrderQty") for text in ("-5", "nan", "1e3", "9" * 5000)),
        *(
            (order("IBM", 1, text), "TransactTime")
            for text in ("20241301-13:30:00", "20241101-24:00:00", "99991101-13:30:00", OPEN + "x")
        ),
        (order("X" * 300, 1, OPEN), "Symbol"),
        (message("D", (55, "IBM"), (60, OPEN)), "no OrderQty"),
        (order("IBM", 1, OPEN, (38, 2)), "a field twice"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_order_is_counted_and_named_with_its_line(bad, named, caplog):
    assert decode(GOOD + b"\n\n", bad + b"\n" + GOOD) == ([IBM, IBM], {"bad order": 1})
    assert "test, line 3" in caplog.text and named in caplog.text


def test_lengths_and_checksums_are_checked_only_on_request():
    wrong_sum, wrong_length = GOOD.replace(b"40=1", b"40=2"), GOOD.replace(b"40=1", b"40=11")
    assert decode(wrong_sum, wrong_length) == ([IBM, IBM], {})
    drops = {"wrong checksum": 1, "wrong length": 1}
    assert decode(wrong_sum, wrong_length, GOOD, check=True) == ([IBM], drops)


def test_a_checksum_below_100_has_three_digits():
    orders = (order("IBM", shares, OPEN, id=f"{shares:x}" * 9) for shares in range(1, 9999))
    low = next(text for text in orders if text.endswith(b"10=007\x01"))
    assert len(decode(low, check=True)[0]) == 1
    assert decode(low.replace(b"10=007", b"10=7"), check=True) == ([], {"wrong checksum": 1})


def test_a_message_cut_short_is_left_out_and_spoils_no_other():
    cut = GOOD[: GOOD.index(b"38=10") + 5]
    assert decode(cut, GOOD, cut) == ([IBM], {"incomplete": 2})


@pytest.mark.slow
def test_the_result_is_the_same_wherever_the_bytes_are_cut():
    chance = random.Random(5)
    stock = [GOOD, GOOD.replace(b"\x01", b"^A"), GOOD.replace(b"\x01", b"|")[:-1], GOOD[:70]]
    stock += [b"\n", b"\r\n", b"junk " * 9 + b"\n", b"\xff\x00", b"8=FIX", message("0")]
    for _ in range(150):
        chosen = chance.choices(stock, k=12)
        text = b"".join(chosen)
        whole = decode(text, check=True)
        assert whole[0] == [IBM] * sum(piece in stock[:3] for piece in chosen)
        assert decode(*(text[at : at + 1] for at in range(len(text))), check=True) == whole
        cut = chance.randrange(len(text))
        assert decode(text[:cut], text[cut:], check=True) == whole


@pytest.mark.parametrize(("tier", "count"), [("python", 300), ("compiled", damaged_logs.COUNT)])
def test_damaged_logs_give_the_orders_counts_and_warnings_of_an_independent_decoder(tier, count):
    expected = Path(damaged_logs.__file__).with_suffix(".txt").read_text().split()
    with forced(tier):
        wrong = [seed for seed in range(count) if damaged_logs.digest(seed) != expected[seed]]
    assert wrong == []


@pytest.mark.parametrize("start", [b"", GOOD[:40]])
def test_endless_garbage_is_not_kept(start):
    decoder = FixDecoder(Scope(), "test")
    for piece in [start, *[b"x" * 300_000] * 12]:
        assert not decoder.feed(piece) and len(decoder.pending) < MAX_LINE_BYTES + 100
    assert list(decoder.feed(GOOD)) == [IBM]


@pytest.mark.parametrize(
    ("name", "count", "separator"),
    [
        ("routed-orders.log", 75, b"\x01"),
        ("quickfix-soh.log", 156, b"\x01"),
        ("quickfix-pipe.log", 3, b"|"),
        ("quickfix-caret.log", 3, b"^A"),
    ],
)
def test_real_logs_give_the_orders_that_simplefix_finds(name, count, separator):
    path, expected = real_data("fix", name), Counter()
    for line in path.read_bytes().replace(separator, b"\x01").splitlines():
        if b"\x0135=D\x01" in line:
            parser = simplefix.FixParser()
            parser.append_buffer(line)
            found = parser.get_message()
            expected[found.get(55).decode(), float(found.get(38))] += 1
    assert expected.total() == count
    assert Counter((each.symbol, each.shares) for each in collect(read_orders(path))) == expected


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, b"\xef\xbb\xbf%s".__mod__])
def test_compressed_logs_and_a_byte_order_mark_are_read(tmp_path, pack):
    (tmp_path / "log").write_bytes(pack(GOOD + b"\nnot a message\n\n" + GOOD))
    health = Health()
    assert collect(read_orders(tmp_path / "log").pipe(monitor(health))) == [IBM, IBM]
    assert health.drops == {"not FIX": 1}


def test_a_missing_or_cut_off_log_is_an_error_and_one_without_fix_a_warning(tmp_path, caplog):
    path = tmp_path / "orders.log"
    with pytest.raises(InputError, match=r"cannot read .*orders\.log"):
        collect(read_orders(path))
    path.write_bytes(gzip.compress(GOOD * 50)[:-20])
    with pytest.raises(InputError, match="cut off"):
        collect(read_orders(path))
    path.write_text("symbol,price\n")
    assert collect(read_orders(path)) == [] and "found no FIX message" in caplog.text


def test_a_log_named_twice_is_read_once(tmp_path):
    (tmp_path / "log").write_bytes(GOOD)
    assert collect(read_orders(tmp_path / "log", f"{tmp_path}/./log")) == [IBM]


def test_logs_may_be_given_as_a_list_as_tick_files_may(tmp_path):
    for name in "ab":
        (tmp_path / name).write_bytes(GOOD)
    assert collect(read_orders(sorted(tmp_path.iterdir()))) == [IBM, IBM]


def read_and_save(paths, saved=None):
    """The orders, and after each burst how many there were and the saved state."""
    orders, saves = [], []

    def subscribe(scope, observer, scheduler):
        scope.between_batches.append(
            lambda: saves.append((len(orders), json.dumps(save_state(scope))))
        )
        if saved:
            resume_from(scope, json.loads(saved))
        return bursts_of(read_orders(*paths)).subscribe(observer)

    scoped(subscribe).subscribe(orders.extend)
    return orders, saves


def test_reading_resumes_from_any_save_but_not_in_another_log(tmp_path, monkeypatch):
    monkeypatch.setattr(input_file, "PIECE_BYTES", 200)
    paths = [tmp_path / "a.log", tmp_path / "b.log.gz"]
    paths[0].write_bytes(b"\r\n".join(order("IBM", n, OPEN) for n in range(6)))
    paths[1].write_bytes(gzip.compress(b"\n".join(order("XOM", n, OPEN) for n in range(6))))
    orders, saves = read_and_save(paths)
    assert len(orders) == 12 and len(saves) > 8
    for done, saved in saves:
        assert read_and_save(paths, saved)[0] == orders[done:]
    with pytest.raises(StateError, match="not the log"):
        read_and_save(paths[::-1], saves[3][1])


def test_an_order_that_another_message_quotes_in_raw_data_is_no_order():
    quoted = f"\x0135=D\x0155=IBM\x0138=5\x0160={OPEN}"
    assert decode(message("3", (45, 2), (354, len(quoted)), (355, quoted)), GOOD) == ([IBM], {})


def test_orders_in_more_layouts_than_are_remembered_are_all_read_right():
    chance, layouts, log, expected = random.Random(5), [], [], []
    for _ in range(7):
        tags = [55, 60, 38, *chance.sample([49, 11, 43, 155, 58], 3)]
        layouts.append(chance.sample(tags, len(tags)))
    for number in range(1, 300):
        values = {55: f"S{number}", 60: OPEN, 38: number, 49: "DESK", 11: f"a={number}", 43: "Y"}
        fields = {tag: values.get(tag, "38=1") for tag in chance.choice(layouts)}
        log.append(message("D", *fields.items()))
        rest = fields.get(49, ""), fields.get(11, ""), 43 in fields
        expected.append(Order(f"S{number}", OPEN_NS, number, *rest))
    assert decode(*log) == (expected, {})


@pytest.mark.parametrize("separator", [b"\x01", b"|", b"^A"])
@pytest.mark.parametrize("tags", [(95, 96), (212, 213), (354, 355), (358, 359)])
@pytest.mark.parametrize(
    "raw",
    [b"x\x0110=123\x01y", b"\x01167=OPT\x0143=Y", order("XOM", 9, OPEN), b"\x01"],
    ids=["checksum", "fields", "order", "separator"],
)
def test_raw_data_may_hold_anything(separator, tags, raw):
    holder = order("IBM", 100, OPEN, (tags[0], len(raw)), (tags[1], raw))
    log = (GOOD + holder + b"\n" + holder).replace(b"\x01", separator)
    assert decode(log) == decode(*byte_by_byte(log), check=True) == ([IBM] * 3, {})


def test_raw_data_with_windows_line_ends_is_passed_over_in_a_log(tmp_path):
    raw = b"<a>\r\n</a>\r\n\x0110=000\x01z"
    (tmp_path / "log").write_bytes(order("IBM", 100, OPEN, (212, len(raw)), (213, raw)))
    assert collect(read_orders(tmp_path / "log")) == [IBM]


@pytest.mark.parametrize("length", [2, 5000, 10**8])
def test_a_wrong_length_of_raw_data_loses_no_order(length):
    wrong = order("IBM", 100, OPEN, (354, length), (355, "text"))
    assert decode(wrong, GOOD) == ([IBM, IBM], {})


def test_a_version_in_a_text_field_begins_no_message():
    assert decode(order("IBM", 100, OPEN, (58, "FIX.4.2"), (59, 0))) == ([IBM], {})


def test_what_is_not_counted_in_shares_is_left_out_and_named(caplog):
    others = [(167, "OPT"), (167, "FUT"), (167, "CORP"), (167, "WAR"), (461, "OCXXXX")]
    shares = [(167, "CS"), (167, "PS"), (167, "ETF"), (461, "ESXXXX"), (762, "OPT")]
    log = b"".join(order("IBM", 100, OPEN, field) for field in (others + shares) * 2)
    assert decode(log) == ([IBM] * 10, {"not shares": 10})
    assert "SecurityType (167) is 'OPT'" in caplog.text


def test_a_real_log_reads_the_same_with_semicolons(tmp_path):
    path = real_data("fix", "quickfix-soh.log")
    (tmp_path / "log").write_bytes(path.read_bytes().replace(b"\x01", b";"))
    orders = collect(read_orders(tmp_path / "log"))
    assert len(orders) == 156 and orders == collect(read_orders(path))


def test_a_log_may_have_a_line_for_each_field():
    log = GOOD.replace(b"\x01", b"\n") * 3
    assert decode(log) == decode(*byte_by_byte(log), check=True) == ([IBM] * 3, {})
