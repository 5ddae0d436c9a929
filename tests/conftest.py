from pathlib import Path

import pytest
from hypothesis import settings

from rarefed_common.federation_key import FederationKey

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def federation_key():
    return FederationKey.generate()


@pytest.fixture(scope="session")
def public_data():
    """The public data sets, which are not part of the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the public data sets are not in {folder}")
    return folder


@pytest.fixture(scope="session")
def small_key():
    """The smallest key allowed, for tests that run many sums."""
    return FederationKey.generate(bits=2048)
