"""Three rising bars, then RSI above 70 within 30 minutes, on synthetic ticks."""

from rxtrading import bars, match, read_ticks
from rxtrading.indicators import close, rsi
from rxtrading.patterns import step


def show(found):
    closes = [bar.close for bar in found.all("rising")]
    print(f"{found.symbol} rose through {closes}, then was overbought at {found['hot'].close}")


rally = step("rising", close > close.lag()).times(3, contiguity="strict")
overheated = rally.then(step("hot", rsi(14) > 70), within="30min")

read_ticks("examples/data/ticks.csv").pipe(
    bars("5min"),
    match(overheated, skip="past_last"),
).subscribe(show)
