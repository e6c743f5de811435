import pytest

from tests.deploy.cluster import Cluster


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:
        yield cluster
