import subprocess
import sys

HEAVY = {
    *("numpy", "scipy", "pandas", "polars", "pyarrow", "numba", "matplotlib", "gensim"),
    *("lifelines", "sklearn", "kafka", "redis", "fastapi", "faust", "distributed", "rich"),
}


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "claimcast", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "worker" in done.stdout
    assert "typer" in imported
    assert imported & HEAVY == set()
