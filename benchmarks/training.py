"""`train` of four episodes and two `predict`s on one core, in units of one lifelines fit."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

import claimcast
from benchmarks.commands import EPISODES, compile_kernels, run
from benchmarks.cox import lifelines_fit
from benchmarks.rows import DisagreementError, Row

COHORT = Path(__file__).resolve().parents[2] / "shared" / "data" / "cohort"
DAYS = ("2024-06-30", "2025-06-30")


def measure() -> list[Row]:
    with TemporaryDirectory() as folder:
        scratch, data = Path(folder), COHORT
        compile_kernels(scratch)
        if not data.is_dir():
            data = scratch / "simulated"
            run("simulate", "--patients", 25_000, "--out", data)
        model, risks = scratch / "model", scratch / "risks.csv"
        cost = run("train", data, "--out", model, "--episodes", EPISODES, cores=1)
        for day in DAYS:
            cost = cost.then(
                run("predict", data, "--model", model, "--as-of", day, "--out", risks, cores=1)
            )
        on_all_cores = claimcast.predict(data, model, DAYS[-1])["risk_365"]
        if not pl.read_csv(risks)["risk_365"].equals(pl.from_pandas(on_all_cores)):
            raise DisagreementError("The risks written differ from those of the Python function.")
    unit = lifelines_fit()[1]
    work = f"`train` of four episodes and two `predict`s, on `{data.name}`"
    measured = f"{cost.seconds:.0f} s; lifelines {unit:.1f} s"
    return [
        Row(work, measured, cost.seconds / unit, "lifelines fits", most=35),
        Row("The same", "peak memory", cost.gib, "GiB", most=2),
    ]
