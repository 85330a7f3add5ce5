import re

import pandas as pd
import pytest
import reactivex

from rxtrading import (
    InputError,
    ParameterError,
    Tick,
    pattern_query,
    read_ticks,
    synthetic_market,
    to_frame,
)
from tests.support import ROOT, SAMPLE, cli, collect, doc_blocks

BAR = 300 * 10**9


def rows(text, closes):
    ticks = [Tick("A", at * BAR, close, 10) for at, close in enumerate(closes)]
    return collect(reactivex.from_iterable(ticks).pipe(pattern_query(text, flush=True)))


def spans(text, closes):
    """The first and last bar of each match."""
    return [(row.start // BAR, row.end // BAR - 1) for row in rows(text, closes)]


def steps(*tables):
    return f"step = [{', '.join(f'{{{table}}}' for table in tables)}]"


@pytest.mark.parametrize(
    ("when", "bars"),
    [
        ("close > previous.close", [1, 3]),
        ("not close > previous.close", [2]),
        ("close == 1 or close > previous.close", [0, 1, 3]),
        ("1 < close <= 4", [1, 2]),
        ("(close - 1) * 2 / 3 + -1 == 1", [1]),
        ("1 / (close - 4) != 0", [0, 2, 3]),
        ("abs(close - previous.close) == 2", [2]),
        ("max(close, 3) - min(close, 3, 9) == 1", [1, 2]),
        ('symbol == "A" and volume == 10 and high == 8', [3]),
        ("mean2 < close", [1, 3]),
        ("previous.mean2 == 2.5", [2]),
        ("close * 1e300 * 1e300 > 0", []),
        ("sma(2) < close and close.lag(2) == 4", [3]),
        ("(close > 1) & ~(max(2).of(close) > 4)", [1, 2]),
        ("close ** 2 == 16 or close % 2 == 1", [0, 1]),
        ('symbol < "B" and previous.symbol == "A" and "A" != "B"', [1, 2, 3]),
        ("1 > 0", [0, 1, 2, 3]),
        ("(close > 3) == (previous.close < 3)", [1, 2, 3]),
    ],
)
def test_a_condition_picks_the_bars_for_which_it_is_known_to_hold(when, bars):
    text = f"indicators.mean2 = 'sma:2'\n[[step]]\nwhen = '{when}'"
    assert spans(text, [1, 4, 2, 8]) == [(bar, bar) for bar in bars]


ONE, TWO, THREE = (f"when = 'close == {n}'" for n in (1, 2, 3))


@pytest.mark.parametrize(
    ("text", "closes", "expected"),
    [
        (steps(ONE, TWO), [1, 3, 2, 2], [(0, 2)]),
        (steps(ONE, f"{TWO}, contiguity = 'strict'"), [1, 3, 2, 2], []),
        (steps(ONE, f"{TWO}, contiguity = 'any'"), [1, 3, 2, 2], [(0, 2), (0, 3)]),
        (steps(ONE, f"{TWO}, within = '10min'"), [1, 1, 0, 2], [(1, 3)]),
        ("within = '10min'\n" + steps(ONE, TWO, THREE), [1, 1, 2, 3], [(1, 3)]),
        (steps(f"{ONE}, times = 2, within = '5min'"), [1, 0, 1, 1], [(2, 3)]),
        (steps(f"{ONE}, times = '2-3', between = 'strict'"), [1, 1, 1], [(0, 1), (0, 2), (1, 2)]),
        (steps(TWO, f"{ONE}, times = '1+', until = 'close > 2'"), [2, 1, 3, 1], [(0, 1)]),
        (
            steps(TWO, f"{ONE}, times = '2+', between = 'strict', greedy = true"),
            [2, 1, 1, 1],
            [(0, 3)],
        ),
        (steps(ONE, f"{TWO}, optional = true"), [1, 2], [(0, 0), (0, 1)]),
        (steps(ONE, f"{TWO}, times = 2, optional = true"), [1, 2, 2], [(0, 0), (0, 2)]),
        (steps(ONE, "no = 'close == 2'", THREE), [1, 2, 1, 3], [(2, 3)]),
        (steps(ONE, "no = 'close == 2', within = '5min'"), [1, 2, 1, 0, 2], [(2, 3)]),
        (steps(ONE, f"either = [{{{TWO}}}, {{{THREE}}}]"), [1, 3], [(0, 1)]),
        (steps(f"all = [{{{TWO}}}, {{{THREE}}}], within = '5min'"), [2, 0, 3, 2], [(2, 3)]),
        (steps(f"sequence = [{{{ONE}}}, {{{TWO}}}], times = 2"), [1, 2, 1, 2], [(0, 3)]),
        ("skip = 'past_last'\n" + steps(f"{ONE}, times = 2"), [1, 1, 1, 1], [(0, 1), (2, 3)]),
        (steps(f"{TWO}, name = 'a'", "when = 'close > a.close * 2'"), [2, 4, 5], [(0, 2)]),
        ("window = '10min'\n" + steps("when = 'high - low == 2'"), [1, 1, 1, 3], [(2, 3)]),
        ("\ufeff[[step]]\r\nwhen = '''close > 1\r\n  and close < 3'''\r\n", [1, 2], [(1, 1)]),
    ],
)
def test_each_key_of_a_file_shapes_the_pattern(text, closes, expected):
    assert spans(text, closes) == expected


def test_a_row_has_the_steps_the_last_bar_and_the_columns_that_the_file_asks_for():
    text = """
        name = "climb"
        indicators.avg = "sma:2"
        [[step]]
        name = "up"
        when = "count(up) == 0 or close > up.close"
        times = 3
        [[step]]
        when = "close < min(up.close)"
        [columns]
        total = "sum(up.close)"
        skew = "max(up.close) - mean(up.close)"
        fall = "first(up.close) - close"
    """
    (row,) = rows(text, [2, 3, 7, 1])
    assert list(row._asdict()) == pattern_query(text).columns
    assert list(row._asdict().values())[4:] == ["climb", "up*3 step2", 1, 4, 12, 3, 1]


def when(condition):
    return f"[[step]]\nname = 'a'\nwhen = '''{condition}'''"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step = []", "step must be a list of tables"),
        ("[[step]]\nwhen = close > 1", "not valid TOML: Invalid value (at line 2"),
        ("[step]\nwhen = 'close > 1'", "[[double]] brackets"),
        ("windw = '5min'", "no key 'windw': did you mean window?"),
        ("window = 5", "window must be text in quotes, not 5"),
        ("window = '5 parsecs'", "window must be a duration"),
        ("skip = 'all'\n" + steps(ONE), "skip must be none"),
        (when("close > 1") + "\nskip = 'none'", "step 1 ('a'): skip belongs at the top"),
        ("[indicators]\nwindow = '5min'", "indicators: window belongs at the top"),
        ("indicators.r = 'rsii:14'", "indicators.r: indicator 'rsii:14': there is no such"),
        ("indicators.r = 14", "indicators: r must be text in quotes"),
        ("indicators.close = 'rsi:14'", "the name 'close' is already taken"),
        ("columns.time = 'close'\n" + steps(ONE), "columns.time: the name 'time' is already"),
        ("columns.c = 'previous.close'\n" + steps(ONE), "no earlier step 'previous'"),
        ("columns.c = 'sma(2)'\n" + steps(ONE), "name its indicator under [indicators]"),
        (when("sma(0) > 1"), "period"),
        (when("sma(2).of(clsoe) > 1"), "no field 'clsoe'"),
        (when("combine(close, low) > 1"), "no indicator combine"),
        (when("close > None"), "expected an indicator"),
        (steps(ONE, f"{TWO}, whithin = '5min'"), "step 2: there is no key 'whithin'"),
        (steps("name = 'a'"), "exactly one of when, no, sequence, either, all"),
        (steps("no = 'close > 1'"), "'no' cannot be used on a step that follows no other"),
        (steps(f"{ONE}, within = '5min'"), "put within on a later step"),
        (steps(ONE, "no = 'close > 1'"), "give it a within"),
        (steps(ONE, "no = 'close > 1', times = 2"), "'times' cannot be used on an absence"),
        (steps(f"{ONE}, between = 'strict'"), "'between' cannot be used on a step without times"),
        (steps(f"{ONE}, times = 'many'"), "times must be as in 3"),
        (steps(f"{ONE}, times = true"), "times must be a whole number or text"),
        (steps(f"{ONE}, times = 99999"), "from 0 to 10,000"),
        (steps(f"{ONE}, name = 'a'", f"{TWO}, name = 'a'"), "step 2 ('a'): the name 'a' is"),
        (steps(f"{ONE}, name = 'big drop'"), "'big drop' cannot be a name"),
        (
            steps(f"either = [{{{ONE}, name = 'a'}}, {{when = 'close > a.close'}}]"),
            "step 1: either 2: when: there is no earlier step 'a'",
        ),
        (when("clsoe > 1"), "step 1 ('a'): when: there is no field 'clsoe': did you mean close?"),
        (when("previous.rsi > 1"), "no field 'rsi'"),
        (when("close > a.close"), "no earlier step 'a'"),
        (when("close = 1"), "cannot read 'close = 1'"),
        (when("close + 1"), "close + 1 is a number, where a condition belongs"),
        (when("symbol > 1"), "1 is a number, where a text belongs"),
        (when("close << 9 > 1"), "close << 9 has no meaning here"),
        (when("close.__class__ == 1"), "no earlier step 'close'"),
        (when("previous.__class__ == 1"), "no field '__class__'"),
        (when("print(1) == 1"), "there is no indicator print"),
        (when("close > " + "9" * 400), "too large"),
        (when("-" * 400 + "close > 1"), "nested more than 30 deep"),
        (when("close > 1 and " * 50), "the limit is 500"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("#" * 70_000, "64,000 characters at most"),
        (steps(*[ONE] * 65), "at most 64 steps"),
        (steps("sequence = [{" * 5 + ONE + "}]" * 5), "nested 4 deep at most"),
        ("".join(f"indicators.i{n} = 'obv'\n" for n in range(33)), "32 entries at most"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_in_a_file_is_named_with_its_place(text, message):
    with pytest.raises(InputError, match=rf"^mine\.toml: .*{re.escape(message)}"):
        pattern_query(text, name="mine.toml")


def test_the_manual_shows_the_example_file_as_it_is():
    (shown,) = (block.code for block in doc_blocks("docs/patterns.md") if block.language == "toml")
    assert shown == (ROOT / "examples" / "patterns" / "overbought.toml").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (when("close \u2013 1 > 0"), "retype its en dash"),
        ("[[step]]\nwhen = \u201cclose > 1\u201d", "retype its left double quotation mark"),
        ("name =\xa0'a'", "retype its no-break space"),
        ("```toml\n[[step]]", "(at line 1, column 1) in '```toml'"),
        (steps(f"{ONE}, times = 2, between = 'Strict'"), "between must be 'strict', 'relaxed'"),
        ("", "it has no steps"),
    ],
)
def test_what_pasting_and_typing_do_to_a_file_is_named(text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        pattern_query(text)


DAYS = "Date,Open,High,Low,Close,Volume\n" + "".join(
    f"2026-03-{day:02},10,{high},9,10,{100 * day}\n"
    for day, high in [(2, 11), (3, 15), (4, 11), (10, 12), (16, 11)]
)


@pytest.mark.parametrize(
    ("window", "volumes"),
    [("", [300, 1000]), ("window = '1d'", [300, 1000]), ("window = '1w'", [900, 1000])],
)
def test_a_file_of_bars_keeps_its_width_and_its_highs_unless_made_longer(tmp_path, window, volumes):
    (tmp_path / "IBM.csv").write_text(DAYS)
    (tmp_path / "p.toml").write_text(
        f"{window}\ncolumns.size = 'volume'\n[[step]]\nwhen = 'high > 11'"
    )
    rows = cli("pattern", tmp_path / "p.toml", tmp_path / "IBM.csv").stdout.splitlines()[1:]
    assert [float(row.rpartition(",")[2]) for row in rows] == volumes


@pytest.mark.parametrize(
    ("prices", "top"),
    [("price", "window = '1d'"), ("open,high,low,close", "window = '1d'"), ("price", "")],
)
def test_hours_leave_out_what_trades_before_the_open(tmp_path, prices, top):
    rows = [("09:29", 99), ("09:30", 10), ("09:31", 12), ("16:00", 77)]
    cells = (f"2026-03-02 {at}" + f",{price}" * len(prices.split(",")) for at, price in rows)
    (tmp_path / "A.csv").write_text("\n".join([f"time,{prices}", *cells, ""]))
    text = f"{top}\nhours = '09:30-16:00'\ncolumns.top = 'high'\nstep = [{{when = 'open > 0'}}]"
    (tmp_path / "p.toml").write_text(text)
    found = cli("pattern", tmp_path / "p.toml", tmp_path / "A.csv", "--flush").stdout
    assert [row.split(",")[-2:] for row in found.splitlines()[1:]] == [["12.0", "12.0"]]
    with pytest.raises(InputError, match=r"^pattern: there is no exchange 'XXXX'"):
        pattern_query(text.replace("09:30-16:00", "XXXX"))


def test_a_within_that_is_shorter_than_the_bars_gets_a_warning(tmp_path):
    (tmp_path / "IBM.csv").write_text(DAYS)
    done = cli("pattern", ROOT / "examples/patterns/overbought.toml", SAMPLE)
    assert "no bar can follow" not in done.stderr
    (tmp_path / "p.toml").write_text(
        "step = [{when = 'low > 0'}, {when = 'low > 0', within = '1h'}]"
    )
    done = cli("pattern", tmp_path / "p.toml", tmp_path / "IBM.csv")
    assert "the bars are 1d long, so no bar can follow another within 1h" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "[[step]]\nwhen = 'volume > 100'",
        "[[step]]\nwhen = 'not previous.volume > 100'",
        "columns.size = 'volume'\n[[step]]\nwhen = 'close < 0'",
        "indicators.flow = 'obv'\n[[step]]\nwhen = 'flow > 0'",
    ],
)
def test_reading_a_volume_that_the_file_lacks_is_an_error_that_lists_its_columns(tmp_path, text):
    path = tmp_path / "ticks.csv"
    path.write_text(SAMPLE.read_text().replace("volume", "Stueck", 1))
    with pytest.raises(InputError, match=r"reads volume, but .*unused 'Stueck'"):
        collect(read_ticks(path).pipe(pattern_query(text)))
    assert collect(read_ticks(path).pipe(pattern_query("[[step]]\nwhen = 'close > 0'")))


def test_a_frame_of_no_matches_has_its_columns():
    frame = to_frame(read_ticks(SAMPLE).pipe(pattern_query("[[step]]\nwhen = 'close < 0'")))
    assert (len(frame), list(frame)) == (
        0,
        ["symbol", "time", "start", "end", "pattern", "steps", "close"],
    )


def test_a_query_prints_as_its_call():
    query = pattern_query("[[step]]\nwhen = 'close > 0'", flush=False)
    call = r"""pattern_query("[[step]]\nwhen = 'close > 0'", flush=False)"""
    assert repr(query) == call
    assert repr(synthetic_market(10).pipe(query)) == f"synthetic_market(10).pipe({call})"


def test_a_query_that_is_given_a_frame_says_what_to_write():
    call = r"""pattern_query("[[step]]\nwhen = 'close > 0'")"""
    with pytest.raises(ParameterError) as caught:
        pattern_query("[[step]]\nwhen = 'close > 0'")(pd.DataFrame())
    assert str(caught.value).startswith(f"{call} takes a stream, not a DataFrame: write ")
    assert f"from_frame(frame).pipe({call}) for ticks" in str(caught.value)
