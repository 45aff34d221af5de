import hypothesis
import pytest

import steadyct
from Testing.real_data import DATA

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        pytest.skip("the real scans are absent; point STEADYCT_DATA at them")
    return DATA


@pytest.fixture(scope="session")
def a_chest():
    return steadyct.generate_chest()
