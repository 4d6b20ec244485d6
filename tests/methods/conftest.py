import pytest

from gaitcli.methods import crossview, robust


@pytest.fixture
def small_models(monkeypatch):
    """Shrinks the two sizes that no parameter sets, and that take most of a small fit's time."""
    monkeypatch.setattr(robust, "COPIES", 4)
    monkeypatch.setattr(crossview, "_BAND_AXES", 12)
