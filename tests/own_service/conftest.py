import pytest

from cachelab.testing import Lab
from tests.own_service.files import SHOP


@pytest.fixture(scope="package")
def shop(tmp_path_factory):
    """Tests share it without a reset, since each run has keys of its own."""
    with Lab(SHOP, runtime="process", out=tmp_path_factory.mktemp("runs")) as lab:
        yield lab
