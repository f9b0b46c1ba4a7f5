import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from plsdet_torch.data.video import read_video
from tests.media import CLIP
from tests.pretend_cuda import pretend_cuda

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Read when Triton is first imported.

torch.set_num_threads(2)  # Whatever the machine has, so that a test means the same on each.

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.filterwarnings("error:.*plain torch is used"), append=False)
        if torch.cuda.is_available() and (
            "gpu" in item.fixturenames or "[cuda" in item.name or "-cuda" in item.name
        ):
            item.add_marker(pytest.mark.cuda)  # Without a GPU these run on stand-ins.
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="needs a CUDA device"))


@pytest.fixture(autouse=True)
def _same_start():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    return torch.device(request.param)


@pytest.fixture
def card():
    """The pretend GPU's counts; `cuda` is available during the test."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        pytest.skip("the pretend GPU is for machines that have none")
    with pretend_cuda() as pretend:
        yield pretend


@pytest.fixture
def gpu(request):
    """A real CUDA device if there is one, or else the pretend one."""
    if not torch.cuda.is_available():
        request.getfixturevalue("card")
    return torch.device("cuda", 0)


@pytest.fixture(scope="session")
def shared():
    """The folder with real data and the peers' results."""
    if not os.environ.get("PLSDET_DATA"):
        pytest.skip("PLSDET_DATA is not set")
    return Path(os.environ["PLSDET_DATA"])


@pytest.fixture(scope="session")
def clip():
    """The demo's frames."""
    return [frame.pixels for frame in read_video(CLIP)]


@pytest.fixture
def plsdet(capsys):
    """Runs the command in this process; gives its status, standard output and standard error."""
    from plsdet_torch.cli import main

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run
