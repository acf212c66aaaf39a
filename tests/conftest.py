import os
from pathlib import Path

import pytest
from hypothesis import settings

from claimcast.formats.config_file import read_config
from claimcast.models.folder import save_model
from claimcast.models.training import train
from claimcast.simulation.cohort import simulate

pytest_plugins = ["tests.servers"]

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

# Or a key would be made in the home folder of whoever runs the tests.
os.environ["CLAIMCAST_ID_KEY"] = "the key of the tests"

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the folder `shared`, with public data and R's answers, beside this one")
    return SHARED


@pytest.fixture(scope="session")
def simulation():
    return simulate(patients=2_000, seed=1)


@pytest.fixture(scope="session")
def model(simulation):
    """One of each kind of built-in episode: the rest would only add time."""
    config, alike = (
        read_config(),
        ("myocardial_infarction", "stroke", "sepsis", "heart_failure_readmission"),
    )
    return train(simulation.tables, config, [n for n in config.predictable if n not in alike])


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    save_model(model, folder)
    return folder


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    # Two processes: one starts the servers and waits on them, while the other computes.
    for item in items:
        waits = item.nodeid.startswith(("tests/services/", "tests/devtools/"))
        item.add_marker(pytest.mark.xdist_group("servers" if waits else "numbers"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure: {report.longrepr}"
    return report
