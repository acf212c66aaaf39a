"""How long `claimcast --help` takes, against importing NumPy.

Run: python -m benchmarks.startup
"""

import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.rows import DisagreementError, Row, timed

_RUNS = 15


def measure() -> list[Row]:
    """The quickest of each's runs, which take turns."""
    commands = (
        [Path(sys.executable).with_name("claimcast"), "--help"],
        [sys.executable, "-c", "import numpy"],
    )
    run = partial(subprocess.run, capture_output=True, check=True)
    pairs = [[timed(partial(run, command)) for command in commands] for _ in range(_RUNS)]
    if b"worker" not in pairs[0][0][0].stdout:
        raise DisagreementError("`claimcast --help` does not list the commands.")
    ours, theirs = (min(seconds for _, seconds in runs) for runs in zip(*pairs, strict=True))
    measured = f"{ours * 1e3:.0f} ms against {theirs * 1e3:.0f} ms"
    return [
        Row("`claimcast --help`, against importing NumPy", measured, ours / theirs, "times", most=3)
    ]


if __name__ == "__main__":
    print(*measure(), sep="\n")
