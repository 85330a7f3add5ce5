"""`python -m tests.benchmarks [AREA...]` prints the tables that the docs hold."""

import argparse
import importlib
import logging
import os
import platform
from pathlib import Path


def main():
    areas = sorted(
        path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
    )
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"any of: {', '.join(areas)}")
    chosen = parser.parse_args().areas or areas
    if unknown := set(chosen) - set(areas):
        parser.error(f"unknown area: {', '.join(unknown)}")

    logging.disable(logging.WARNING)  # such as that a baseline is still short
    print(f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, ", end="")
    print(f"Python {platform.python_version()}; medians of interleaved runs")
    for area in chosen:
        module = importlib.import_module(f"tests.benchmarks.bench_{area}")
        print(f"\n### {module.TITLE}\n\n| Measure | Measured |\n|---|---|", flush=True)
        for result in module.measure():
            print(f"| {result.measure} | {result.figure} |", flush=True)


if __name__ == "__main__":
    main()
