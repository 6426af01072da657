import pytest

from tests.batch.studies import save_model, save_photos


@pytest.fixture(scope="session")
def checkpoint(vessel_net, tmp_path_factory):
    return save_model(vessel_net, tmp_path_factory.mktemp("model"))


@pytest.fixture
def photos(tmp_path):
    return save_photos(tmp_path / "photos", 4)
