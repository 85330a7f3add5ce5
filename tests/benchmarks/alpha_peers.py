"""The twelve alphas of `examples/alphas.py`, by pandas on wide frames and by KunQuant."""

import contextlib
import io

import numpy as np

NUMBERS = (2, 3, 4, 6, 8, 9, 12, 13, 14, 16, 18, 20)
FIELDS = ("open", "high", "low", "close", "volume")


def by_pandas(wide):
    """`wide` has a frame for each field, with a column for each symbol."""
    open_, high, low, close, volume = map(wide.get, FIELDS)

    def rank(x):
        return x.rank(axis=1, pct=True)

    returns, change, volume_rank = close / close.shift() - 1, close.diff(), rank(volume)
    product = open_.rolling(5).sum() * returns.rolling(5).sum()
    with_volume = open_.rolling(10).corr(volume)
    trends = (change.rolling(5).min() > 0) | (change.rolling(5).max() < 0)
    body = close - open_
    return {
        2: -rank(np.log(volume).diff(2)).rolling(6).corr(rank(body / open_)),
        3: -rank(open_).rolling(10).corr(volume_rank),
        4: -rank(low).rolling(9).rank(),
        6: -with_volume,
        8: -rank(product.diff(10)),
        9: change.where(trends, -change),
        12: np.sign(volume.diff()) * -change,
        13: -rank(rank(close).rolling(5).cov(volume_rank)),
        14: -rank(returns.diff(3)) * with_volume,
        16: -rank(rank(high).rolling(5).cov(volume_rank)),
        18: -rank(body.abs().rolling(5).std() + body + close.rolling(10).corr(open_)),
        20: -rank(open_ - high.shift()) * rank(open_ - close.shift()) * rank(open_ - low.shift()),
    }


def compiled_by_kunquant():
    """Return a function like `by_pandas`: its own formulas, in doubles and on one thread."""
    from KunQuant.Driver import KunCompilerConfig
    from KunQuant.jit import cfake
    from KunQuant.Op import Builder, Input, Output
    from KunQuant.predefined import Alpha101
    from KunQuant.runner import KunRunner
    from KunQuant.Stage import Function

    with (builder := Builder()):
        inputs = {name: Input(name) for name in FIELDS}
        data = Alpha101.AllData(**inputs, vwap=inputs["close"])  # none of the twelve reads it
        for number in NUMBERS:
            Output(getattr(Alpha101, f"alpha{number:03}")(data), f"alpha{number}")
    layout = KunCompilerConfig(dtype="double", input_layout="TS", output_layout="TS")
    with contextlib.redirect_stdout(io.StringIO()):
        made = [("alphas", Function(builder.ops), layout)]
        library = cfake.compileit(made, "alphas", cfake.CppCompilerConfig())

    def run(wide):
        arrays = {name: np.ascontiguousarray(frame) for name, frame in wide.items()}
        executor, module = KunRunner.createSingleThreadExecutor(), library.getModule("alphas")
        found = KunRunner.runGraph(executor, module, arrays, 0, len(wide["close"]))
        return {number: found[f"alpha{number}"] for number in NUMBERS}

    return run
