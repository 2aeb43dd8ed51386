import os

import pytest
from hypothesis import settings

import tango_nb  # noqa: F401  (its import hook must precede the tests' torch_geometric imports)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mirror():
    "The folder of benchmark tables. Tests that ask for it are skipped without one."
    if not os.environ.get("TANGO_DATA"):
        pytest.skip("needs the benchmark tables: set TANGO_DATA to a local mirror")
    return os.environ["TANGO_DATA"]
