import pytest

from recsys_assets.content.codebook import pretrain
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets_tests.content.planted import planted_texts


@pytest.fixture(scope="session")
def planted():
    return planted_texts(1000)


@pytest.fixture(scope="session")
def planted_codebook(planted):
    return pretrain(planted[0], CodebookSettings(), seed=0)
