"""The protocol's definition, and the compiled decoder and encoder against the protobuf library."""

import ast
import re
import subprocess
import sys
from collections.abc import MutableSequence

import numpy as np
import pytest
from google.protobuf.descriptor import FieldDescriptor

from rxtrading import InputError, Request, TickBatch
from rxtrading.apps.challenge import challenger_pb2 as pb
from rxtrading.apps.challenge import wire
from rxtrading.apps.challenge.wire import BatchDecoder, BatchEncoder, BatchMessage
from rxtrading.io.synthetic import synthetic_batches
from tests.support import ROOT, doc_blocks, environment

STUB = "rxtrading/apps/challenge/challenger_pb2.pyi"


def by_protobuf(seq_id, last, lookup, ticks, indices=()):
    batch = pb.Batch(seq_id=seq_id, last=last, lookup_symbols=lookup)
    for symbol, time, price, *_ in ticks:
        kind = pb.Index if symbol in indices else pb.Equity
        event = batch.events.add(symbol=symbol, security_type=kind, last_trade_price=price)
        event.last_trade.FromNanoseconds(time)
    return batch.SerializeToString()


def with_symbols(symbols):
    return by_protobuf(0, False, [], [(symbol, 1, 1.0) for symbol in symbols])


def test_the_generated_code_is_what_the_documented_command_gives(tmp_path):
    (command,) = [
        block.code for block in doc_blocks("docs/challenger.md") if "protoc" in block.code
    ]
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    subprocess.run(["bash", "-ec", command], cwd=tmp_path, env=environment(), check=True)
    # Releases of grpcio-tools differ in the code around the descriptor.
    made = (tmp_path / "rxtrading/apps/challenge/challenger_pb2.py").read_text()
    descriptor = ast.literal_eval(re.search(r"AddSerializedFile\((.*)\)", made)[1])
    assert descriptor == pb.DESCRIPTOR.serialized_pb
    made, kept = (
        set(re.findall(r"class \w+|\w+_FIELD_NUMBER", (top / STUB).read_text()))
        for top in (tmp_path, ROOT)
    )
    assert made == kept


def test_the_protocol_has_the_official_names_and_numbers():
    types = {FieldDescriptor.TYPE_STRING: "s", FieldDescriptor.TYPE_INT64: "i"}
    types |= {FieldDescriptor.TYPE_FLOAT: "f", FieldDescriptor.TYPE_BOOL: "b"}
    official = {
        "BenchmarkConfiguration": "token:s benchmark_name:s benchmark_type:s queries:*Query",
        "Benchmark": "id:i",
        "Event": "symbol:s security_type:SecurityType last_trade_price:f last_trade:Timestamp",
        "Batch": "seq_id:i last:b lookup_symbols:*s events:*Event",
        "Indicator": "symbol:s ema_38:f ema_100:f",
        "ResultQ1": "benchmark_id:i batch_seq_id:i indicators:*Indicator",
        "CrossoverEvent": "ts:Timestamp symbol:s security_type:SecurityType signal_type:SignalType",
        "ResultQ2": "benchmark_id:i batch_seq_id:i crossover_events:*CrossoverEvent",
    }
    for name, fields in official.items():
        message = pb.DESCRIPTOR.message_types_by_name[name]
        empty = getattr(pb, name)()
        found = {
            f.number: f"{f.name}:{'*' * isinstance(getattr(empty, f.name), MutableSequence)}"
            + (types.get(f.type) or (f.message_type or f.enum_type).name)
            for f in message.fields
        }
        assert found == dict(enumerate(fields.split(), 1))
    assert (pb.Equity, pb.Q1, pb.CrossoverEvent.Buy) == (0, 0, 0)
    assert (pb.Index, pb.Q2, pb.CrossoverEvent.Sell) == (1, 1, 1)
    assert pb.DESCRIPTOR.services_by_name["Challenger"].full_name == "Challenger.Challenger"


@pytest.mark.slow
def test_on_any_bytes_the_decoder_agrees_with_protobuf_or_refuses_within_bounds():
    command = [sys.executable, "-m", "tests.apps.challenge.fuzz_decoder", "4000"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    read, _, refused, _ = done.stdout.split()
    assert min(int(read), int(refused)) > 4000


def test_the_usual_encoding_is_read_by_the_kernel_alone(monkeypatch):
    monkeypatch.delattr(wire, "_canonical")
    reader = BatchDecoder()
    for seq_id, ticks in enumerate(synthetic_batches(30_000)):
        message = by_protobuf(seq_id, seq_id == 2, ["A", "É"], ticks, ticks.symbols.indices)
        got = reader.decode(message)
        assert (got.seq_id, got.last, got.request.subscription) == (seq_id, seq_id == 2, ["A", "É"])
        assert list(got.request.ticks) == [
            (s, t, float(np.float32(p)), None) for s, t, p, _ in ticks
        ]
    assert reader.symbols.indices == ticks.symbols.indices


def test_a_decoded_batch_is_not_changed_by_the_next():
    reader = BatchDecoder()
    first = reader.decode(by_protobuf(0, False, [], [("A", 1, 2.0)]))
    reader.decode(by_protobuf(1, False, [], [("B", 3, 4.0)]))
    assert list(first.request.ticks) == [("A", 1, 2.0, None)]


def test_many_symbols_that_differ_in_one_place_keep_their_own_codes():
    shapes = ["{}", "{}.ETR", "OPTION ON SPY {} PUT 2024-12-20", "{}" + "é" * 200]
    symbols = [shape.format(number) for number in range(8000) for shape in shapes]
    reader = BatchDecoder()
    for part in (symbols[:100], symbols, symbols[::-1]):
        assert reader.decode(with_symbols(part)).request.ticks.values("symbol") == part
    assert reader.symbols.names == symbols


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (with_symbols(["A"])[:-1], "not a valid Batch"),
        (with_symbols(["AB"]).replace(b"AB", b"\xff\xfe"), "not a valid Batch"),
        (with_symbols(["A" * 257]), "limit is 256"),
        (with_symbols(["A" * 20_000]), "more than 256 characters"),
        (by_protobuf(0, False, [], [("A", 10**19, 1.0)]), "outside the years"),
        (bytes(10 * 2**20 + 1), "limit is 10,485,760"),
    ],
    ids=["cut off", "not UTF-8", "long symbol", "huge symbol", "year 2286", "over 10 MiB"],
)
def test_a_message_that_is_damaged_or_past_a_limit_is_refused(message, cause):
    with pytest.raises(InputError, match=cause):
        BatchDecoder().decode(message)


def test_the_encoder_writes_what_protobuf_writes():
    draw = np.random.default_rng(0)
    symbols = draw.choice(["", "A", "IDX.FR", "株" * 60, "B" * 256], 500).tolist()
    times = draw.choice([0, 1, -1, 10**9, 1636358400123 * 10**6, -8 * 10**18], 500)
    ticks = TickBatch.of(symbols, times, draw.choice([0.0, -0.0, 1.1, -3.0, np.inf], 500))
    ticks.symbols.indices.add("IDX.FR")
    encoder = BatchEncoder()
    for part in (ticks.take(slice(2)), ticks, ticks.take(slice(0))):
        written = encoder.encode(BatchMessage(7, True, Request(part, ["A"])))
        assert written == by_protobuf(7, True, ["A"], part, {"IDX.FR"})


def test_a_batch_too_large_for_the_wire_is_refused():
    ticks = TickBatch.of(["A" * 250] * 50_000, np.arange(50_000), np.ones(50_000))
    with pytest.raises(InputError, match="smaller batch size"):
        BatchEncoder().encode(BatchMessage(0, True, Request(ticks)))
