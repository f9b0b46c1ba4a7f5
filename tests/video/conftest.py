import pytest

import plsdet_torch as plsdet
from tests.staging import MIN_HEIGHT


@pytest.fixture
def detector():
    return plsdet.load(device="cpu", min_height=MIN_HEIGHT)


@pytest.fixture
def searches(detector, monkeypatch):
    """The number of frames in each of the detector's searches."""
    counts = []
    search = detector.search

    def counting(images, **options):
        counts.append(len(images))
        return search(images, **options)

    monkeypatch.setattr(detector, "search", counting)
    return counts
