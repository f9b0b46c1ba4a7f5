import pytest

from tests.media import write_toy_inria


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    write_toy_inria(folder / "Train", images=30, backgrounds=10)
    write_toy_inria(folder / "Test", images=6, backgrounds=0, seed=1)
    return folder


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return write_toy_inria(tmp_path_factory.mktemp("tiny"), images=7, backgrounds=4)
