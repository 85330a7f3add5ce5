"""The rules of a backtest and its stats as plain loops, and synthetic bars to try them on."""

import math
import random
import statistics
from datetime import UTC, datetime
from itertools import accumulate, pairwise
from zoneinfo import ZoneInfo

import reactivex

from rxtrading import Row
from rxtrading.indicators import field
from tests.plain_loop import DAY, HOUR

BEGINNING = 19_783 * DAY  # 2024-03-01
WANT = field("want").ffill()


def bar(number, open, close, position=None, symbol="A", width=DAY):
    start = BEGINNING + number * width
    prices = {"open": open, "high": max(open, close), "low": min(open, close), "close": close}
    prices = {name: float(price) for name, price in prices.items()}
    times = {"end": start + width, "time": start + width}
    return Row(symbol=symbol, start=start, **prices, volume=1.0, **times, want=position)


def random_bars(seed, count=120, symbols="ABC", width=5 * HOUR):
    """Some are missing, the symbols lag each other, and each has a position as `want`."""
    rng, queues = random.Random(seed), []
    for symbol in symbols:
        close, want, queue = rng.uniform(20, 200), None, []
        for number in range(rng.randrange(5), count - rng.randrange(5)):
            open = close * math.exp(rng.gauss(0, 0.004))
            close = open * math.exp(rng.gauss(0, 0.01))
            if rng.random() < 0.3:
                want = rng.choice([None, 0.0, 0.0, 1.0, 1.0, -1.0, 0.5, -2.0])
            if rng.random() < 0.9:
                queue.append(bar(number, open, close, want, symbol, width))
        queues.append(queue)
    turns = list(map(iter, queues))
    turns = [turn for turn, queue in zip(turns, queues, strict=True) for _ in queue]
    rng.shuffle(turns)
    return list(map(next, turns))


def source(bars):
    return reactivex.from_iterable(bars)


def plain_rows(bars, positions, size=10_000, cost_bps=0, fill="next_open", keeps=True):
    """Each bar as a dict, with what it earned before its fill, and after."""
    accounts, rows = {}, []
    for each, position in zip(bars, positions, strict=True):
        target, order, before, previous = accounts.get(each.symbol, (0, None, 0.0, each.close))
        wanted = target * keeps if position is None else float(position)
        changed = wanted if wanted != target else None
        now, price = (changed, each.close) if fill == "close" else (order, each.open)
        if now is None:
            units, price, cost, early, late = before, None, 0.0, before * (each.close - previous), 0
        else:
            units = now * size / price
            cost = abs(units - before) * price * cost_bps / 10_000
            early, late = before * (price - previous), units * (each.close - price)
        accounts[each.symbol] = wanted, changed, units, each.close
        found = {"target": wanted, "units": units, "fill_price": price, "cost": cost}
        parts = {"pnl": early + late - cost, "before": before, "early": early, "late": late}
        rows.append(each._asdict() | found | parts)
    return rows


def plain_trades(rows):
    """The closed trades, and the open ones, each with the row where it ends."""
    closed, running = [], {}
    for row in sorted(rows, key=lambda row: row["end"]):
        before, units, symbol = row["before"], row["units"], row["symbol"]
        if before * units > 0:
            running[symbol]["pnl"] += row["pnl"]
            running[symbol]["costs"] += row["cost"]
            running[symbol]["last"] = row
        elif before or units:
            each = row["cost"] / (abs(before) + abs(units))
            if before:
                trade = running.pop(symbol)
                trade["pnl"] += row["early"] - each * abs(before)
                trade["costs"] += each * abs(before)
                closed.append(trade | {"last": row})
            if units:
                cost = each * abs(units)
                running[symbol] = {"pnl": row["late"] - cost, "costs": cost}
                running[symbol] |= {"first": row, "last": row}
    return closed, list(running.values())


def plain_stats(rows, capital, days_per_year=252, timezone=None, counted=lambda row: True):
    zone = ZoneInfo(timezone) if timezone else UTC
    part = [row for row in rows if counted(row)]
    equities, by_day, gross = [capital], {}, [0.0]
    for end in sorted({row["end"] for row in part}):
        equities.append(capital + math.fsum(row["pnl"] for row in part if row["end"] <= end))
        start = next(row["start"] for row in part if row["end"] == end)
        by_day[datetime.fromtimestamp(start / 1e9, zone).date()] = equities[-1]
        latest = {row["symbol"]: row for row in rows if row["end"] <= end}
        gross.append(sum(abs(row["units"] * row["close"]) for row in latest.values()))
    returns = [now / then - 1 for then, now in pairwise([capital, *by_day.values()])]
    yearly = statistics.fmean(returns) * math.sqrt(days_per_year)
    downside = math.sqrt(statistics.fmean(min(each, 0) ** 2 for each in returns))
    results = [trade["pnl"] for trade in plain_trades(rows)[0] if counted(trade["last"])]

    closes = [capital, *by_day.values()]
    fall = max(1 - now / peak for now, peak in zip(closes, accumulate(closes, max), strict=True))
    cagr = (closes[-1] / capital) ** (days_per_year / len(returns)) - 1
    traded = sum(abs(row["units"] - row["before"]) * (row["fill_price"] or 0) for row in part)

    def ratio(part, whole):
        return part / whole if whole else None

    return {
        "pnl": equities[-1] - capital,
        "costs": sum(row["cost"] for row in part),
        "total_return": equities[-1] / capital - 1,
        "sharpe": ratio(yearly, len(returns) > 1 and statistics.stdev(returns)),
        "sortino": ratio(yearly, downside),
        "max_drawdown": max(1 - now / max(equities[: at + 1]) for at, now in enumerate(equities)),
        "trades": len(results),
        "win_rate": ratio(sum(pnl > 0 for pnl in results), len(results)),
        "profit_factor": ratio(sum(max(p, 0) for p in results), -sum(min(p, 0) for p in results)),
        "exposure": sum(row["units"] != 0 for row in part) / len(part),
        "capital": capital,
        "peak_gross": max(gross),
        "cagr": cagr,
        "volatility": statistics.stdev(returns) * math.sqrt(days_per_year),
        "calmar": ratio(cagr, fall),
        "days_per_year": days_per_year,
        "turnover": traded / (len(returns) / days_per_year) / statistics.fmean(by_day.values()),
        "scaled_orders": 0,
        "ruined": False,
    }
