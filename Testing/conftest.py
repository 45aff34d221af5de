import locale

import hypothesis
import pytest

import steadyct
from Testing.chests import a_small_chest
from Testing.real_data import DATA, unavailable

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=20, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not DATA.is_dir():
        unavailable("the real scans are absent; point STEADYCT_DATA at them")
    return DATA


@pytest.fixture(scope="session")
def a_chest():
    return a_small_chest()


@pytest.fixture(scope="session")
def an_analysis(a_chest):
    return steadyct.analyze(a_chest.image)


@pytest.fixture(scope="session")
def a_chest_file(a_chest, tmp_path_factory):
    path = tmp_path_factory.mktemp("scans") / "chest.nrrd"
    steadyct.write_image(a_chest.image, path)
    return path


@pytest.fixture(autouse=True)
def _process_settings():
    letters = locale.setlocale(locale.LC_CTYPE)
    yield
    # A C library can leave the process in the ASCII locale, for whichever test comes next.
    locale.setlocale(locale.LC_CTYPE, letters)
    steadyct.set_threads(0)
