import msgspec
import pytest

from claimcast.models.folder import sealed
from claimcast.services.stores.opening import open_store
from tests.services.harness import QUICK, Deployment, events_of, new_prefix


@pytest.fixture(scope="session")
def few(simulation):
    return simulation.tables.only(simulation.tables.patient_ids()[:20])


@pytest.fixture(scope="session")
def events(few):
    return events_of(few)


@pytest.fixture(scope="session")
def other_model(model):
    """The same model with twice the hazards."""
    replace = msgspec.structs.replace
    doubled = {
        name: replace(one, baseline=2 * one.baseline) for name, one in model.episodes.items()
    }
    return sealed(replace(model, episodes=doubled))


@pytest.fixture(params=["sqlite", "redis_server", "redis_cluster"])
def store(request, tmp_path):
    is_redis = request.param != "sqlite"
    url = request.getfixturevalue(request.param).url if is_redis else f"sqlite:///{tmp_path}/s.db"
    with open_store(url, new_prefix(), timing=QUICK) as opened:
        yield opened


@pytest.fixture
def stream(kafka, redis_server, model):
    with Deployment(kafka, redis_server.url, model) as deployment:
        yield deployment
