from tests.engine.conftest import tier  # noqa: F401
