import pytest

from tests.apps.web.service import running


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("service"), "--max-upload", "1") as service:
        yield service
