"""The least that a Challenger service can do, so that what is measured against it is the client.

Run as `python -m tests.benchmarks.bare_service EVENTS`. It speaks as `rxtrading serve --format
jsonl` does, and adds each batch's latency and a digest of the results.
"""

import hashlib
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import grpc
import numpy as np

from rxtrading.apps.challenge import challenger_pb2 as pb
from rxtrading.apps.challenge.connection import CALLS, SERVICE
from rxtrading.apps.challenge.replay import cut_into_messages
from rxtrading.apps.challenge.wire import BatchEncoder
from rxtrading.io.synthetic import synthetic_batches

BATCH = 10_000


class Bare:
    def __init__(self, events):
        self.batches = list(
            map(BatchEncoder().encode, cut_into_messages(synthetic_batches(events), BATCH))
        )

    def create(self, request, context):
        self.seq_ids, self.handed_out, self.results = count(), {}, {"Q1": [], "Q2": []}
        return pb.Benchmark(id=1).SerializeToString()

    def start(self, request, context):
        self.began = time.perf_counter()
        return b""

    def next_batch(self, request, context):
        if (seq_id := next(self.seq_ids)) >= len(self.batches):
            return pb.Batch(last=True).SerializeToString()
        self.handed_out[seq_id] = time.perf_counter()
        return self.batches[seq_id]

    def q1(self, request, context):
        self.results["Q1"].append((time.perf_counter(), request))
        return b""

    def q2(self, request, context):
        self.results["Q2"].append((time.perf_counter(), request))
        return b""

    def end(self, request, context):
        seconds = time.perf_counter() - self.began
        for query, results in self.results.items():
            parse = getattr(pb, f"Result{query}").FromString
            in_order = sorted((parse(data).batch_seq_id, at, data) for at, data in results)
            latencies = [1000 * (at - self.handed_out[seq_id]) for seq_id, at, _ in in_order]
            score = {
                "events_per_second": BATCH * len(results) / seconds,
                "p90_ms": np.percentile(latencies, 90),
                "missing": len(self.batches) - len(results),
                "latencies_ms": latencies,
                "digest": hashlib.sha256(b"".join(data for *_, data in in_order)).hexdigest(),
            }
            print(json.dumps(score), flush=True)
        return b""


if __name__ == "__main__":
    bare = Bare(int(sys.argv[1]))
    methods = bare.create, bare.start, bare.next_batch, bare.q1, bare.q2, bare.end
    handlers = dict(zip(CALLS, map(grpc.unary_unary_rpc_method_handler, methods), strict=True))
    handler = grpc.method_handlers_generic_handler(SERVICE, handlers)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"listening on 127.0.0.1:{port}", file=sys.stderr, flush=True)
    server.wait_for_termination()
