import pytest


@pytest.fixture(autouse=True, scope="session")
def _needs_real_data(real_data):
    return real_data
