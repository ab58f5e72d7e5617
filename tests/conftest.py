import os
from pathlib import Path

import jax
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of other people's files, which the project does not hold."""
    folder = os.environ.get("AUTOPROTOCOL_SHARED")
    if not folder:
        pytest.skip("set AUTOPROTOCOL_SHARED to the folder of outside reference files")
    return Path(folder)


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield
