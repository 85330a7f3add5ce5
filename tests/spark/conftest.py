import pytest

from tests.services import CLUSTER, spark_session


@pytest.fixture(scope="package")
def spark(with_spark):
    """One cluster for all tests. A command with `--spark CLUSTER` in this process uses it too."""
    with spark_session(CLUSTER) as session:
        yield session
