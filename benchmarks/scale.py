"""How time and memory grow with the patients.

    python -m benchmarks.scale PATIENTS [--episodes A,B] [--folder FOLDER]

simulates that many, and gives the cost of `train`, `predict` and `backtest`, on all cores.
"""

import argparse
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.commands import EPISODES, Cost, compile_kernels, run
from benchmarks.rows import Row

FEWER = 10_000


def costs(patients: int, episodes: str, folder: Path) -> Iterator[tuple[str, Cost]]:
    data, model = folder / "data", folder / "model"
    yield "simulate", run("simulate", "--patients", patients, "--out", data)
    yield "train", run("train", data, "--episodes", episodes, "--out", model)
    yield "predict", run("predict", data, "--model", model, "--out", folder / "risks.parquet")
    yield "backtest", run("backtest", data, "--episodes", episodes, "--out", folder / "backtest")


def _train_and_predict(patients: int, folder: Path) -> Cost:
    steps = costs(patients, EPISODES, folder / str(patients))
    return reduce(Cost.then, [next(steps)[1] for _ in range(3)][1:])


def measure() -> list[Row]:
    with TemporaryDirectory() as folder:
        compile_kernels(Path(folder))
        fewer, more = (_train_and_predict(n, Path(folder)) for n in (FEWER, 10 * FEWER))
    work = f"`train` and `predict`, {10 * FEWER:,} simulated patients against {FEWER:,}"
    times, sizes = (
        f"{more.seconds:.0f} s against {fewer.seconds:.0f} s",
        f"{more.gib:.2f} GiB against {fewer.gib:.2f} GiB",
    )
    return [
        Row(work, times, more.seconds / fewer.seconds, "times the time", most=12),
        Row("The same", sizes, more.gib / fewer.gib, "times the memory", most=4),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patients", type=int)
    parser.add_argument("--episodes", default=EPISODES)
    parser.add_argument("--folder", type=Path, help="Keep the data and results here.")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        for step, cost in costs(options.patients, options.episodes, folder):
            print(f"{step}: {cost}", flush=True)


if __name__ == "__main__":
    main()
