"""What the Challenger client is measured against: a tight Python loop, and a client that idles."""

import grpc

from rxtrading.apps.challenge import challenger_pb2 as pb
from rxtrading.apps.challenge.connection import CALLS, SERVICE


class TightLoop:
    """Both queries in plain Python on protobuf's own parse: one dict, and all inline."""

    def __init__(self, benchmark=0):
        self.benchmark, self.states, self.subscription = benchmark, {}, []

    def answer(self, message):
        batch = pb.Batch.FromString(message)
        states = self.states
        for event in batch.events:
            price = event.last_trade_price
            if not 0 < price < 1e39:
                continue
            stamp = event.last_trade
            window = stamp.seconds // 300
            state = states.get(event.symbol)
            if state is None:
                states[event.symbol] = [window, price, 0.0, 0.0, [], event.security_type]
            elif window == state[0]:
                state[1] = price
            elif window > state[0]:
                _, close, was_fast, was_slow, signals, _ = state
                fast = was_fast + 2 / 39 * (close - was_fast)
                slow = was_slow + 2 / 101 * (close - was_slow)
                if (fast > slow and was_fast <= was_slow) or (fast < slow and was_fast >= was_slow):
                    signals.append((stamp.seconds, stamp.nanos, int(fast < slow)))
                    del signals[:-3]
                state[:4] = window, price, fast, slow

        self.subscription = dict.fromkeys(batch.lookup_symbols) or self.subscription
        q1 = pb.ResultQ1(benchmark_id=self.benchmark, batch_seq_id=batch.seq_id)
        q2 = pb.ResultQ2(benchmark_id=self.benchmark, batch_seq_id=batch.seq_id)
        for symbol in self.subscription:
            if symbol in states:
                _, _, fast, slow, signals, kind = states[symbol]
                q1.indicators.add(symbol=symbol, ema_38=fast, ema_100=slow)
                for seconds, nanos, side in signals:
                    add = q2.crossover_events.add
                    stamp = add(symbol=symbol, security_type=kind, signal_type=side).ts
                    stamp.seconds, stamp.nanos = seconds, nanos
        return q1.SerializeToString(), q2.SerializeToString()


class Idle:
    """Looks at no batch, and gives empty results."""

    def __init__(self, benchmark):
        self.benchmark, self.seq_id = benchmark, -1

    def answer(self, _):
        self.seq_id += 1
        result = pb.ResultQ1(benchmark_id=self.benchmark, batch_seq_id=self.seq_id)
        return [result.SerializeToString()] * 2


def plain_client(address, solver, batches):
    """Make the three calls in turn for each batch. Gives the results that were sent."""
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        create, start, next_batch, send_q1, send_q2, end = (
            channel.unary_unary(f"/{SERVICE}/{call}", _registered_method=True) for call in CALLS
        )
        wanted = pb.BenchmarkConfiguration(benchmark_type="evaluation", queries=[pb.Q1, pb.Q2])
        benchmark = create(wanted.SerializeToString())
        answer, results = solver(pb.Benchmark.FromString(benchmark).id).answer, []
        start(benchmark)
        for _ in range(batches):
            q1, q2 = answer(next_batch(benchmark))
            send_q1(q1)
            send_q2(q2)
            results.append((q1, q2))
        end(benchmark)
    return results
