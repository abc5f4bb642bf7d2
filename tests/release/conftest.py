import shutil

import pytest

from tests.tiny import compile_tiny


@pytest.fixture(scope="session")
def compiled(tmp_path_factory):
    return compile_tiny(tmp_path_factory.mktemp("release"))


@pytest.fixture
def bundle(compiled, tmp_path):
    return shutil.copytree(compiled, tmp_path / "bundle")
