"""The real program on a real terminal. The terminal examples of docs/console.md run here."""

import csv
import os
import re
import shlex
import signal
import sys
import time

import pytest

from rxtrading import synthetic_market
from rxtrading.challenger import LocalService
from tests.console.frames import line_with
from tests.console.terminal import terminal
from tests.support import ROOT, RXTRADING, SAMPLE, cli, doc_blocks, real_data, us_trades

pytestmark = pytest.mark.slow

REPLAY = [*RXTRADING, "run", SAMPLE, "--live", "--speed", "600"]
PANELS = "Watch", "┤", "Newest signals", "Closest to a crossover", "Rising", "Health", "q quit"
COLOUR = re.compile(r"\x1b\[(\d+;)*(3[0-8]|4[0-8]|9[0-7])[;m]")
# Ticks from a stock source, which knows nothing of the console, until the file `end` is there.
OWN_PIPELINE = """
import itertools, os, pathlib, time
import reactivex
from rxtrading import Tick, bars, live_console

def feed():
    for minute in itertools.count():
        time.sleep(0.01)
        if os.path.exists("end"):
            raise RuntimeError("the feed broke")
        yield Tick("ACME", minute * 60 * 10**9, 100.0 + minute % 7)

def subscriber(bar):
    print("bar at", bar.close)
    if os.path.exists("fail"):
        raise RuntimeError("the subscriber broke")

pathlib.Path("pid").write_text(str(os.getpid()))
reactivex.from_iterable(feed()).pipe(bars(), live_console()).subscribe(subscriber)
print("went on")
"""
OWN_QUERY = """
from reactivex import compose
from rxtrading import backtest, bars, with_indicators
from rxtrading.indicators import rsi, sma

query = compose(bars("1min"), with_indicators(mean=sma(3), strength=rsi(3)), backtest(1, size=1000))
"""


def market_time(screen):
    return re.search(r"\d\d:\d\d:\d\d", screen)[0]


def selected(screen):
    return re.findall(r"▸(\S+)", screen)


def test_a_users_query_shows_its_columns_panels_and_pnl_and_a_moving_bar():
    with terminal(140, 44) as tty:
        (tty.folder / "mine.py").write_text(OWN_QUERY)
        os.mkfifo(tty.folder / "feed")
        tty.start(*RXTRADING, "run", "feed", "--query", "mine.py:query", "--live")
        with (tty.folder / "feed").open("w", buffering=1) as feed:
            feed.write("symbol,time,price\n")
            for minute in range(21):
                for symbol, price in ("DOWN", 200 - minute), ("UP", 99 + minute):
                    feed.write(f"{symbol},2024-03-04 09:{minute:02}:00,{price}\n")
            # UP: 10 units from 100 to 118. DOWN: 1000 / 199 units from 199 to 181.
            tty.wait_for("+180.00", "-90.45", "Total pnl +89.55", "DOWN  mean 182.00")
            tty.press("s", "s", "s", "s")
            still = tty.wait_for("pnl↓", "▸UP", "position 10.00 ╌", "strength 100.00 ╌")
            assert "█" not in still  # each bar so far has had one price
            feed.write("UP,2024-03-04 09:20:30,130\n")
            moved = tty.wait_for("┤ 130.00", "█")
            assert {line.index("█") for line in moved.splitlines() if "█" in line} == {2 * 20}
        tty.wait_for("finished")
        tty.press("q")
        assert "43 events" in tty.ends_restored(0)


def test_a_resumed_portfolio_shows_what_it_held_before():
    with terminal() as tty:
        (tty.folder / "mine.py").write_text("from rxtrading import *\nfund = portfolio(0.5)")
        days = ["A,2024-03-04,10,10", "B,2024-03-04,50,50", "A,2024-03-05,10,11"]
        days += ["B,2024-03-05,50,40", "A,2024-03-06,11,12", "A,2024-03-07,12,13"]
        run = "run", "days.csv", "--query", "mine.py:fund", "--checkpoint", "saved"
        for count in 5, 6:
            lines = ["symbol,date,open,close", *days[:count]]
            (tty.folder / "days.csv").write_text("\n".join(lines) + "\n")
            assert count == 6 or cli(*run, cwd=tty.folder).returncode == 0
        tty.start(*RXTRADING, *run, "--live")
        # 5,000 units of A from 10 to 13, and 1,000 of B from 50 to 40.
        tty.wait_for("finished", "Equity 105,000", "Holdings 2")
        tty.press("Tab")
        screen = tty.wait_for("+5.00%  cash 0.00", "last bar 05 Mar")
        assert line_with(screen, "last bar").split()[:6] == (
            ["B", "1,000.00", "40.00", "40,000.00", "38.1%", "-10,000.00"]
        )
        tty.press("q")
        tty.ends_restored(0)


def test_behind_concat_it_counts_pauses_and_quits():
    source = "reactivex.concat(synthetic_market(1000), synthetic_market(10**11))"
    code = f"import reactivex; from rxtrading import *; {source}.pipe(live_console()).subscribe()"
    with terminal(100, 24) as tty:
        tty.start(sys.executable, "-c", code)
        tty.wait_for("running", "space pause", "M events")
        tty.press("Space")
        tty.wait_for("paused", "Health 0 events/s")
        tty.press("q")
        tty.ends_restored(0)


@pytest.mark.parametrize("stock", ["retry(2)", "concat(empty())", "merge(empty())"])
def test_a_stock_operator_after_the_query_does_not_hide_its_lines(stock):
    run = f"synthetic_market(200_000, symbols=9).pipe(breakouts(), ops.{stock}, live_console())"
    imports = "from reactivex import empty, operators as ops; from rxtrading import *"
    with terminal(160, 30) as tty:
        tty.start(sys.executable, "-c", f"{imports}; {run}.subscribe()")
        screen = tty.wait_for("finished", "Health")
        assert "Closest to a crossover" in screen
        assert "gap" in line_with(screen, "Watch")
        tty.press("q")
        tty.ends_restored(0)


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_the_demo_is_paced_answers_every_key_and_ends_with_the_score(size):
    with terminal(*size) as tty:
        tty.start(*RXTRADING, "demo")
        tty.wait_for(*PANELS, "synthetic market", "▶ 300×", "SELL", "•")
        tty.press("+")
        tty.wait_for("▶ 600×")
        tty.press("Space")
        tty.wait_for("paused 600×", "space resume")
        time.sleep(1)  # for the batch that was on its way
        paused = tty.screen()
        assert len(paused.splitlines()[0]) == size[0]

        tty.press("Down")
        second = re.search(r"▸.*\n.(\S+)", paused)[1]
        tty.wait_for(f"▸{second}", f"\n{second}  ema_38")
        tty.press("/", "c", "a", "f", "s", "c", "Enter")
        tty.wait_for("▸CAFSC.ETR")
        tty.press("Tab")
        charted = tty.wait_until(lambda screen: "Watch" not in screen)
        assert market_time(charted) == market_time(paused)

        tty.press("Space")
        tty.wait_until(lambda screen: market_time(screen) != market_time(paused))
        tty.press("q")
        assert re.search(r"stopped after .*\nQ1: \d+ batches", tty.ends_restored(0))


def test_it_follows_a_resize():
    with terminal() as tty:
        tty.start(*REPLAY)
        tty.wait_for(*PANELS)
        for columns, lines in (150, 45), (70, 20):
            tty.resize(columns, lines)
            tty.wait_until(
                lambda screen, columns=columns, lines=lines: (
                    len(screen.splitlines()[0]) == columns
                    and screen.splitlines()[0].endswith("%")
                    and "q quit" in screen.splitlines()[lines - 1]
                )
            )
        tty.resize(40, 10)
        tty.wait_for("Enlarge")
        tty.resize(150, 45)
        tty.wait_for(*PANELS)
        tty.press("q")
        tty.ends_restored(0)


def test_the_real_trades_stay_on_screen_at_the_end_and_their_rows_go_to_the_output():
    with terminal(160, 48) as tty:
        options = "--challenge", "--live", "--indicator=rsi:14", "--output=o.csv"
        tty.start(*RXTRADING, "run", *us_trades(), *options)
        screen = tty.wait_for("finished", "100%", "rsi_14", "4 symbols, 2.8M events", *PANELS)
        assert line_with(screen, "▸SPY").split()[3:5] == ["170.39", "170.14"]
        assert COLOUR.search(tty.screen("-e"))
        tty.press("q")
        assert "\n2,793,812 events" in "\n" + tty.ends_restored(0)
        expected = real_data("us-trades", "expected-signals.csv").read_text()
        assert (tty.folder / "o.csv").read_text() == expected


def test_ctrl_c_restores_the_terminal_even_while_paused():
    with terminal() as tty:
        tty.start(*REPLAY)
        tty.wait_for(*PANELS)
        tty.press("Space")
        tty.wait_for("paused")
        tty.press("C-c")
        text = tty.ends_restored(130)
        assert "stopped after" in text
        assert "Traceback" not in text


def test_a_run_that_is_quit_resumes_from_its_checkpoint_with_no_row_lost_or_repeated():
    options = ["--emit", "bars", "--output", "o.csv", "--checkpoint", "saved"]
    with terminal() as tty:
        tty.start(*RXTRADING, "run", *us_trades()[:1], "--live", "--speed", "3000", *options)
        tty.wait_for("┤")
        tty.press("q")
        assert "stopped after" in tty.ends_restored(0)
        assert cli("run", *us_trades()[:1], "--speed=1e9", *options, cwd=tty.folder).returncode == 0
        whole = cli("run", *us_trades()[:1], "--emit", "bars", "--no-flush").stdout
        assert (tty.folder / "o.csv").read_text() == whole


def test_an_unpaced_run_can_be_paused():
    code = "from rxtrading import *; synthetic_market(10**11).pipe(live_console()).subscribe()"
    with terminal() as tty:
        tty.start(sys.executable, "-c", code)
        tty.wait_for("running", "space pause")
        tty.press("Space")
        paused = tty.wait_for("paused", "Health 0 events/s")
        tty.press("Space")
        tty.wait_until(lambda screen: market_time(screen) != market_time(paused))
        tty.press("q")
        tty.ends_restored(0)


def test_bad_input_restores_the_terminal_and_then_says_where():
    with terminal() as tty:
        (tty.folder / "bad.csv").write_text("symbol,time,price\nA,2024-03-04 09:00,1\nA,soon,2\n")
        tty.start(*RXTRADING, "run", "bad.csv", "--live")
        text = tty.ends_restored(1)
        assert "bad.csv, line 3" in text
        assert "Traceback" not in text


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        (lambda tty: tty.press("q"), 0, "went on"),
        (lambda tty: tty.press("C-c"), 130, "KeyboardInterrupt"),
        (lambda tty: (tty.folder / "end").touch(), 1, "RuntimeError: the feed broke"),
        (lambda tty: (tty.folder / "fail").touch(), 1, "RuntimeError: the subscriber broke"),
        (lambda tty: os.kill(int((tty.folder / "pid").read_text()), signal.SIGTERM), 143, ""),
    ],
    ids=["quit", "ctrl-c", "source error", "subscriber error", "sigterm"],
)
def test_however_a_users_pipeline_ends_the_terminal_and_its_prints_come_back(ending, status, said):
    with terminal() as tty:
        tty.start(sys.executable, "-c", OWN_PIPELINE)
        tty.wait_for("▸ACME", "» bar at")
        ending(tty)
        text = tty.ends_restored(status)
        assert "bar at 104.0\n" in text
        assert said in text


def test_no_color_leaves_no_colour_and_buy_and_sell_still_differ():
    with terminal() as tty:
        tty.start("env", "NO_COLOR=1", *RXTRADING, "run", SAMPLE, "--live", "--fast=3", "--slow=9")
        screen = tty.wait_for("finished", *PANELS)
        assert {"▲BUY", "▼SELL"} <= set(re.findall("▲BUY|▼SELL", screen.replace(" ", "")))
        assert not COLOUR.search(tty.screen("-e"))


@pytest.mark.parametrize(("before", "after"), [([], "| cat"), (["env", "TERM=dumb"], "")])
def test_a_pipe_and_a_dumb_terminal_get_the_rows(before, after):
    with terminal() as tty:
        tty.start(*before, *RXTRADING, "run", SAMPLE, "--challenge", "--live", then=after)
        assert re.search(r"BOLT\W+2026-03-02T09:35:14.200\W+buy", tty.ends_restored(0))


@pytest.mark.parametrize("command", [["run", SAMPLE], ["sectors", "--demo"]])
def test_in_a_pipe_live_changes_nothing(command):
    plain, live = cli(*command), cli(*command, "--live")
    assert live.stdout == plain.stdout
    assert len(live.stdout.splitlines()) > 3
    assert "\x1b" not in live.stdout + live.stderr


def test_a_symbols_escape_codes_and_markup_are_shown_and_not_obeyed():
    names = ["\x1b]2;new\x07", "[red]X[/]", "\x1b[?1049l"]
    with terminal() as tty:
        with (tty.folder / "odd.csv").open("w", newline="") as file:
            rows = [(name, f"2024-03-04 09:{n}0", n + 1) for n in range(3) for name in names]
            csv.writer(file).writerows([("symbol", "time", "price"), *rows])
        tty.start(*RXTRADING, "run", "odd.csv", "--live")
        tty.wait_for("finished", r"\x1b]2;new\x07", "[red]X[/]", r"\x1b[?1049l")
        assert tty.tmux("display", "-p", "#{alternate_on} #{==:#{pane_title},new}") == "1 0\n"


def test_the_challenger_command_shows_its_subscription():
    with LocalService(synthetic_market(200_000), token="t") as service, terminal() as tty:
        call = ["--address", service.address, "--token", "t", "--type", "evaluation", "--live"]
        tty.start(*RXTRADING, "challenger", *call)
        screen = tty.wait_for("finished", "•", "Watch", "client's own view", "latency p50")
        tty.press("q")
        text = tty.ends_restored(0)
        assert "200,000 events, 20 batches" in text
        assert line_with(screen, "client's own view") in text


@pytest.mark.parametrize("size", [(80, 24), (160, 48)])
def test_sectors_are_a_heat_map_with_alerts(size):
    with terminal(*size) as tty:
        tty.start(*RXTRADING, "sectors", "--demo", "--live", "--speed", "3000")
        tty.wait_for("synthetic orders", "Utilities", "▇▇▇▇", "10:04 ▲ Financials")
        tty.press("PPage", "Down")
        tty.wait_for("▸Consumer Discretionary")
        tty.press("q")
        tty.ends_restored(0)


def test_the_example_shows_its_own_indicator_as_a_column():
    with terminal() as tty:
        tty.start(sys.executable, ROOT / "examples" / "live_console.py")
        tty.wait_for("drawdown", "fast", "slow", "▶ 600×")
        tty.press("q")
        tty.ends_restored(0)
    with terminal() as tty:
        tty.start(sys.executable, ROOT / "examples" / "live_console.py", then="| cat")
        assert "side='sell'" in tty.ends_restored(0)


@pytest.mark.parametrize(
    "command",
    [
        line
        for block in doc_blocks("docs/console.md")
        if block.tested_in
        for line in block.code.splitlines()
    ],
)
def test_a_command_of_the_manual_opens_the_console(command):
    with terminal() as tty:
        (tty.folder / "examples").symlink_to(ROOT / "examples")
        tty.start(*shlex.split(command, comments=True))
        tty.wait_until(lambda screen: selected(screen) and "q quit" in screen)
        tty.press("q")
        tty.ends_restored(0)


FAILING_FEED = """
import os, time
from rxtrading import *
from rxtrading.patterns import step

def connect():
    if os.path.exists("down"):
        raise ConnectionRefusedError
    for number in range(10**6):
        time.sleep(0.01)
        yield Tick("ACME", time.time_ns(), 100.0 + number // 20 % 5)
        if os.path.exists("down"):
            raise ConnectionResetError

peak = step("top", lambda bar: bar.close == 104).then(step("fall", lambda bar: bar.close == 100))
live(connect).pipe(bars("100ms"), match(peak, skip="past_last"), live_console()).subscribe()
"""


def test_matches_show_as_signals_and_a_feed_that_is_down_says_for_how_long():
    with terminal(130, 30) as tty:
        tty.start(sys.executable, "-c", FAILING_FEED)
        screen = tty.wait_for("running", "◆ MATCH ACME", "◆MATCH")
        assert "(('top'" not in screen and "steps" not in screen
        (tty.folder / "down").touch()
        screen = tty.wait_for("feed down for 0:00:01")
        assert "running" not in screen
        (tty.folder / "down").unlink()
        tty.wait_for("running")
        tty.press("q")
        tty.ends_restored(0)
