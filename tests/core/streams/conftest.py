import pytest

from rxtrading.core.streams import stock


@pytest.fixture(params=[True, False], ids=["recognised", "opaque"])
def recognition(request, monkeypatch):
    """Runs a test with stock operators recognised, and again with none of them."""
    monkeypatch.setattr(stock, "ENABLED", request.param)
    return request.param
