"""An answer as the two result messages."""

from rxtrading.apps.challenge.challenger_pb2 import (
    CrossoverEvent,
    Equity,
    Index,
    ResultQ1,
    ResultQ2,
    SecurityType,
)
from rxtrading.apps.challenge.records import Answer
from rxtrading.core.symbols import Symbols
from rxtrading.core.time import SECOND

_SIGNAL_TYPES = {"buy": CrossoverEvent.Buy, "sell": CrossoverEvent.Sell}


def security_type(symbol: str, symbols: Symbols) -> SecurityType:
    return Index if symbol in symbols.indices else Equity


def result_q1(benchmark: int, seq_id: int, answer: Answer) -> ResultQ1:
    result = ResultQ1(benchmark_id=benchmark, batch_seq_id=seq_id)
    add = result.indicators.add
    for symbol, fast, slow in answer.emas:
        add(symbol=symbol, ema_38=fast, ema_100=slow)
    return result


def result_q2(benchmark: int, seq_id: int, answer: Answer, symbols: Symbols) -> ResultQ2:
    result = ResultQ2(benchmark_id=benchmark, batch_seq_id=seq_id)
    add = result.crossover_events.add
    for signal in answer.signals:
        stamp = add(
            symbol=signal.symbol,
            security_type=security_type(signal.symbol, symbols),
            signal_type=_SIGNAL_TYPES[signal.side],
        ).ts
        stamp.seconds, stamp.nanos = divmod(signal.time, SECOND)
    return result
